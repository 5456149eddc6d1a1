#include "app/run/open_run.h"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <ctime>
#include <set>

#include "app/run/identity.h"
#include "app/run/secrets.h"
#include "app/text/quote.h"
#include "core/user_error.h"

namespace assay::run {
namespace {

namespace fs = std::filesystem;

fs::path choose_out_folder(const RunOptions& options) {
  if (!options.out.empty()) return options.out;
  const fs::path parent = "assay-runs";
  fs::create_directories(parent);
  const auto now = fmt::format("{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr)));
  for (int attempt = 1;; ++attempt) {
    auto folder = parent / (attempt == 1 ? now : fmt::format("{}-{}", now, attempt));
    if (fs::create_directory(folder)) return folder;
  }
}

void check_resumable(const Store& store, const RunInfo& now, const std::vector<CaseRequest>& cases) {
  const auto refuse_if = [&](std::string_view what, const std::string& difference) {
    if (difference.empty()) return;
    throw UserError(fmt::format("cannot resume {} with {}: {}", store.folder().string(), what, difference));
  };
  const RunInfo& before = store.info();
  refuse_if("--resume",
            before.command == now.command ? "" : fmt::format("`assay {}` made it", before.command));
  refuse_if("different settings", settings_difference(before.settings, now.settings));
  if (whole_plan_of(before) != whole_plan_of(now) || before.shard != now.shard ||
      before.shards != now.shards) {
    refuse_if("a different selection", "it was started with " + text::shell_join(before.arguments));
  }
  // Under Slurm only the nodes know the stack, and their results are checked as they arrive.
  if (!now.fingerprint.empty()) refuse_if("a different stack", stack_difference(before, now));
  std::set<CaseKey> planned;
  for (const auto& result : store.load()) planned.insert(result.key);
  for (const auto& [key, settings, evidence_dir] : cases) {
    if (planned.contains(key))
      refuse_if("different settings", settings_difference(store.settings(key), settings));
  }
}

}  // namespace

void check_out_folder(const RunOptions& options) {
  if (options.resume && options.out.empty()) throw UserError("--resume needs the run's folder as --out");
  if (options.out.empty()) return;
  if (!Store::exists(options.out)) return Store::check_free(options.out);
  if (!options.resume) {
    throw UserError(
        fmt::format("{} already holds a run, which is never overwritten: name another folder, or "
                    "finish that one with --resume",
                    options.out.string()));
  }
}

RunInfo describe_run(const RunOptions& options, const plan::Plan& plan) {
  RunInfo info{.arguments = recorded_arguments(options.arguments),
               .settings = options.settings,
               .shard = options.shard.index,
               .shards = options.shard.count};
  record_whole_plan(plan.cases, info);
  return info;
}

OpenRun::OpenRun(const RunOptions& options, const RunInfo& info, const std::vector<CaseRequest>& cases)
    : is_resumed(options.resume && Store::exists(options.out)),
      store(is_resumed ? Store::open(options.out, Store::Access::kWrite)
                       : Store::create(choose_out_folder(options), info)),
      lock(store.folder() / "run.lock") {
  if (!lock.held())
    throw UserError(fmt::format("another `assay run` is writing {}", store.folder().string()));
  if (is_resumed) check_resumable(store, info, cases);
}

std::string how_to_resume(const fs::path& folder) {
  return fmt::format("finished cases are kept, and `assay run --resume --out {}` runs the rest",
                     text::shell_quote(folder.string()));
}

}  // namespace assay::run
