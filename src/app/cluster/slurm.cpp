#include "app/cluster/slurm.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <list>
#include <memory>
#include <numeric>
#include <set>
#include <sstream>
#include <thread>
#include <utility>

#include "app/cluster/job_array.h"
#include "app/cluster/merge.h"
#include "app/formats/text_file.h"
#include "app/platform/interrupt.h"
#include "app/platform/stopwatch.h"
#include "app/platform/system.h"
#include "app/run/identity.h"
#include "app/text/quote.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::cluster {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAttemptsFolder = "shards";
constexpr const char* kMismatchedMark = "mismatched";
constexpr int kDefaultShards = 4;
// Attempts in a row that finish no case, after which a shard is given up.
constexpr int kFruitlessAttempts = 3;
constexpr double kLongestPollSeconds = 30;

// The arguments for a node: without those that the job script replaces, or that concern only this process.
std::vector<std::string> node_arguments(const std::vector<std::string>& arguments) {
  static const std::set<std::string> kWithValue = {"--executor", "--shards", "--sbatch", "--expect"};
  std::vector<std::string> kept;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto flag = arguments[i].substr(0, arguments[i].find('='));
    if (kWithValue.contains(flag) && flag == arguments[i]) ++i;
    if (!kWithValue.contains(flag) && flag != "--resume") kept.push_back(arguments[i]);
  }
  return kept;
}

std::vector<fs::path> attempts_in(const fs::path& run) {
  std::vector<fs::path> folders;
  for (const auto& entry : fs::directory_iterator(run / kAttemptsFolder)) {
    if (Store::exists(entry.path()) && !fs::exists(entry.path() / kMismatchedMark))
      folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  return folders;
}

// Jobs that are still queued or running end with this object.
class SlurmRun {
 public:
  SlurmRun(const run::RunOptions& options, const SlurmOptions& slurm, const plan::Plan& plan, Store& store)
      : options_(options),
        slurm_(slurm),
        plan_(plan),
        store_(store),
        shards_(std::stoi(store.info().extra.at("shards"))),
        attempts_folder_(fs::absolute(store.folder()) / kAttemptsFolder) {}

  void follow() {
    fs::create_directories(attempts_folder_);
    collect_attempts();
    std::vector<int> due(shards_);
    std::iota(due.begin(), due.end(), 1);
    std::erase_if(due, [this](int shard) { return unfinished(shard) == 0; });
    const platform::Stopwatch following;
    while (!due.empty() || !arrays_.empty()) {
      if (!due.empty()) submit(std::exchange(due, {}));
      // Often at first, when mistakes show, and then rarely enough to spare a busy controller.
      pause(std::clamp(following.seconds() / 20, 1.0, kLongestPollSeconds));
      for (auto& array : arrays_) {
        for (const int shard : array.newly_ended()) {
          if (needs_another_attempt(shard, fmt::format("{}-{}", array.id(), shard))) due.push_back(shard);
        }
      }
      arrays_.remove_if([](const JobArray& array) { return array.all_ended(); });
    }
  }

  void collect_attempts() {
    for (const auto& folder : attempts_in(store_.folder())) collect(fs::absolute(folder));
  }

 private:
  static void pause(double seconds) {
    for (const platform::Stopwatch waiting; waiting.seconds() < seconds;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      platform::throw_if_interrupted();
    }
  }

  [[nodiscard]] std::size_t unfinished(int shard) const {
    const std::set<CaseKey> finished = store_.finished();
    return std::ranges::count_if(plan::cases_of_shard(plan_.cases, {shard, shards_}),
                                 [&](const CaseRequest& request) { return !finished.contains(request.key); });
  }

  // The first attempt says what the stack is, since this machine need have neither the device nor PyTorch.
  void collect(const fs::path& folder) {
    const Store part = Store::open(folder);
    if (store_.info().fingerprint.empty()) {
      RunInfo info = store_.info();
      info.environment = part.info().environment;
      info.fingerprint = part.info().fingerprint;
      info.extra.insert(part.info().extra.begin(), part.info().extra.end());
      store_.set_info(info);
    }
    try {
      check_same_stack(store_, part);
    } catch (const UserError&) {
      replace_file(folder / kMismatchedMark, "");  // or it would stop each --resume too
      throw;
    }
    if (RunInfo info = store_.info(); run::record_sources(run::sources_of(part.info()), info))
      store_.set_info(info);
    absorb(store_, part);
    collected_.insert(folder);
  }

  void submit(const std::vector<int>& shards) {
    auto words = node_arguments(options_.arguments);
    words.insert(words.begin(), {platform::own_executable().string(), "run"});
    for (const auto& folder : collected_) {
      const bool is_due = std::ranges::find(shards, Store::open(folder).info().shard) != shards.end();
      if (is_due) words.insert(words.end(), {"--done-in", folder.string()});
    }
    const auto script = fmt::format(
        "#!/bin/sh\n"
        "attempt={}/$SLURM_ARRAY_JOB_ID-$SLURM_ARRAY_TASK_ID\n"
        "{} --shard \"$SLURM_ARRAY_TASK_ID/{}\" --out \"$attempt\"\n"
        "[ $? != 2 ] || : > \"$attempt.refused\"\n",
        text::shell_quote(attempts_folder_.string()), text::shell_join(words), shards_);
    const auto& array = arrays_.emplace_back(script, shards, sbatch_literal(attempts_folder_) + "/%A-%a.txt",
                                             slurm_.sbatch_arguments);
    std::cout << fmt::format("Submitted job {}: shard {} of {}\n", array.id(), fmt::join(shards, ", "),
                             shards_)
              << std::flush;
  }

  [[nodiscard]] std::string last_words_of(const std::string& attempt) const {
    std::ostringstream output;
    output << std::ifstream(attempts_folder_ / (attempt + ".txt")).rdbuf();
    return printable_line(last_line(output.str()));
  }

  bool needs_another_attempt(int shard, const std::string& attempt) {
    const auto before = unfinished(shard);
    const bool began = Store::exists(attempts_folder_ / attempt);
    if (began) collect(attempts_folder_ / attempt);
    // Bad input shows on every node alike, so it ends the run, unless another node has accepted it.
    if (!began && collected_.empty() && fs::exists(attempts_folder_ / (attempt + ".refused"))) {
      throw UserError(fmt::format("shard {}/{} said: {}", shard, shards_, last_words_of(attempt)));
    }
    const auto left = unfinished(shard);
    fruitless_[shard] = left < before ? 0 : fruitless_[shard] + 1;
    const bool again = left > 0 && fruitless_[shard] < kFruitlessAttempts;
    const auto news =
        left == 0 ? std::string("is done")
                  : fmt::format("was lost with {} to go, and is {}; see {}.txt",
                                counted(static_cast<std::int64_t>(left), "case"),
                                again ? "resubmitted" : "given up", (attempts_folder_ / attempt).string());
    std::cout << fmt::format("Shard {}/{} {}\n", shard, shards_, news) << std::flush;
    return again;
  }

  const run::RunOptions& options_;
  const SlurmOptions& slurm_;
  const plan::Plan& plan_;
  Store& store_;
  int shards_;
  fs::path attempts_folder_;
  std::list<JobArray> arrays_;
  std::set<fs::path> collected_;
  std::map<int, int> fruitless_;
};

}  // namespace

run::Finished run_on_slurm(const run::RunOptions& options, const SlurmOptions& slurm,
                           const plan::Plan& plan) {
  for (const char* program : {"sbatch", "squeue"}) {
    if (!platform::find_program(program))
      throw UserError(fmt::format("--executor slurm needs {}, which is not on PATH", program));
  }
  platform::catch_interrupts();
  const int shards = std::min({slurm.shards > 0 ? slurm.shards : kDefaultShards,
                               static_cast<int>(plan.cases.size()), plan::kMostShards});
  RunInfo info = run::describe_run(options, plan);
  info.extra["shards"] = std::to_string(shards);

  auto run = std::make_unique<run::OpenRun>(options, info, plan.cases);
  const auto folder = run->store.folder();
  if (!run->store.info().extra.contains("shards")) {
    throw UserError(fmt::format("{} was not started with --executor slurm", folder.string()));
  }
  run->store.plan(plan.cases);
  try {
    SlurmRun(options, slurm, plan, run->store).follow();
  } catch (const platform::Interrupted&) {
    SlurmRun(options, slurm, plan, run->store).collect_attempts();
    std::cout << "Cancelled; " << run::how_to_resume(folder) << '\n';
    throw;
  } catch (const UserError&) {
    // If no node began, the folder holds nothing and would be in the way of the corrected command.
    if (run->is_resumed || !attempts_in(folder).empty()) throw;
    run.reset();
    fs::remove_all(folder);
    throw;
  }
  return {.folder = folder};
}

}  // namespace assay::cluster
