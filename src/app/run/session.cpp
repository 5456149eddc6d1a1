#include "app/run/session.h"

#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <set>

#include "app/formats/statuses.h"
#include "app/formats/text_file.h"
#include "app/fuzz/campaign.h"
#include "app/platform/interrupt.h"
#include "app/run/case_log.h"
#include "app/run/identity.h"
#include "app/run/progress.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::run {
namespace {

namespace fs = std::filesystem;

class Recorder : public Listener {
 public:
  explicit Recorder(Store& store) : store_(store) {}

  void on_bad_request(const CaseKey& /*key*/, const std::string& message) override {
    mistakes_.push_back(message);
  }
  void on_sources(const Sources& sources) override {
    if (RunInfo info = store_.info(); record_sources(sources, info)) store_.set_info(std::move(info));
  }
  void on_finish(const CaseResult& result) override { store_.save(result); }

  [[nodiscard]] const std::vector<std::string>& mistakes() const { return mistakes_; }

 private:
  Store& store_;
  std::vector<std::string> mistakes_;
};

// A name that the user gave must be known. One of a whole suite is skipped, unless that leaves nothing.
void settle_unknown_models(const Stack& stack, plan::Plan& plan) {
  for (const auto& request : plan.cases) {
    const auto unknown = stack.unknown_models.find(model_label(request.key));
    if (unknown == stack.unknown_models.end() || plan.skipped.contains(request.key)) continue;
    if (const auto named = plan.named_models.find(unknown->first); named != plan.named_models.end()) {
      throw UserError(named->second + unknown->second);
    }
    plan.skipped[request.key] = request.key.suite == "torchbench" && request.settings.torchbench_dir.empty()
                                    ? kNeedsCheckout
                                    : kNotInLibrary;
  }
  if (plan.skipped.size() == plan.cases.size()) {
    const auto& [key, reason] = *plan.skipped.begin();
    throw UserError(fmt::format("every selected case is skipped, such as {}. {}", case_label(key), reason));
  }
}

void drop_finished(const Store& store, std::vector<CaseRequest>& cases) {
  const std::set<CaseKey> finished = store.finished();
  std::erase_if(cases, [&](const CaseRequest& request) { return finished.contains(request.key); });
}

void record_skips(Store& store, const plan::Plan& plan, const std::vector<CaseRequest>& cases) {
  std::vector<CaseResult> results;
  for (const auto& [key, settings, evidence_dir] : cases) {
    const auto reason = plan.skipped.find(key);
    if (reason == plan.skipped.end()) continue;
    results.push_back(
        {.key = key, .status = status::kSkipped, .notes = {reason->second}, .log = log_path_of(key)});
    replace_file(store.folder() / results.back().log, fmt::format("[assay: skipped] {}\n", reason->second));
  }
  store.save_all(results);
}

// Returns the user's mistakes that cases met.
std::vector<std::string> fill_run(Store& store, Engine& engine, const RunOptions& options,
                                  const plan::Plan& plan, std::vector<CaseRequest>& cases) {
  const auto total = cases.size();
  store.plan(cases);
  record_skips(store, plan, cases);
  drop_finished(store, cases);
  std::cout << fmt::format("Running {}{} into {}\n",
                           cases.size() < total ? fmt::format("{} of ", cases.size()) : "",
                           counted(static_cast<std::int64_t>(total), "case"), store.folder().string())
            << std::flush;
  Recorder recorder(store);
  Progress progress(total, total - cases.size());
  const std::vector<Listener*> listeners{&recorder, &progress};
  const auto generated = std::stable_partition(cases.begin(), cases.end(),
                                               [](const auto& one) { return one.key.suite != kFuzzSuite; });
  engine.run({cases.begin(), generated}, store.folder(), listeners);
  fuzz::run_campaign(engine, store, options, {generated, cases.end()}, listeners);
  return recorder.mistakes();
}

}  // namespace

Finished run_here(const RunOptions& options, plan::Plan plan) {
  // The check covers every shard's cases, so that all shards find the same stack and the same mistakes.
  Engine engine(options.engine, plan.cases);
  settle_unknown_models(engine.stack(), plan);
  auto cases = plan::cases_of_shard(plan.cases, options.shard);
  for (const auto& other : options.done_elsewhere) drop_finished(Store::open(other), cases);

  RunInfo info = describe_run(options, plan);
  record_stack(engine.stack(), info);
  const auto total = cases.size();
  std::vector<std::string> mistakes;
  fs::path folder;
  {
    OpenRun run(options, info, cases);
    folder = run.store.folder();
    try {
      mistakes = fill_run(run.store, engine, options, plan, cases);
    } catch (const platform::Interrupted&) {
      std::cout << "Stopped; " << how_to_resume(folder) << '\n';
      throw;
    } catch (const std::runtime_error& error) {
      throw UserError(fmt::format("{}; {}", error.what(), how_to_resume(folder)));
    }
  }
  if (mistakes.empty()) return {.folder = folder};
  if (options.resume || mistakes.size() < total) return {.folder = folder, .mistake = mistakes.front()};
  fs::remove_all(folder);  // it holds no result, and would be in the way of the corrected command
  throw UserError(mistakes.front());
}

}  // namespace assay::run
