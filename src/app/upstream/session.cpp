#include "app/upstream/session.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>

#include "app/expect/summary.h"
#include "app/formats/statuses.h"
#include "app/run/identity.h"
#include "app/text/quote.h"
#include "app/text/strings.h"
#include "app/upstream/result_csv.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::upstream {
namespace {

void append_to_log(const std::filesystem::path& log, const std::string& text) {
  if (!(std::ofstream(log, std::ios::app) << text << std::flush))
    throw UserError(fmt::format("cannot write to {}", log.string()));
}

// Standard output has only what upstream prints there, since scripts read it.
class UpstreamOutput : public run::Listener {
 public:
  UpstreamOutput(const Request& request, const std::vector<Trial>& trials, Store& store)
      : request_(request), store_(store) {
    for (const Trial& trial : trials) trials_[trial.request.key] = &trial;
    if (!request.card_log.empty()) replace_file(request.card_log, "");
  }

  void on_finish(const CaseResult& finished) override {
    const Flags& flags = request_.protocol.flags;
    CaseResult result = finished;
    for (const std::string& flag : flags.unchecked()) {
      result.unchecked.push_back(
          {"upstream", flag, "it asks for a bitwise comparison", 1, Reason::kNotSupported});
      if (result.status == status::kPass) result.status = status::kInconclusive;
    }
    store_.save(result);
    CaseResult shown = as_shown(result);
    if (shown.batch_size == 0 && !shown.upstream_status.empty())
      shown.batch_size = upstream_batch_size(shown.key.suite);
    const auto tag = flags.has("--tag") ? std::optional(flags.value("--tag")) : std::nullopt;
    rows_.push_back(csv_row(shown, tag));
    if (!request_.csv.empty()) append_row(request_.csv, rows_.back());

    // Cases run side by side, so each one's lines are printed together when it ends.
    if (flags.has("--progress"))
      print(std::cout, fmt::format("Running model {}/{}\n", rows_.size(), trials_.size()));
    print(std::cout, fmt::format("{:4} {:5} {:34} {}\n", shown.key.device,
                                 shown.key.mode == "training" ? "train" : "eval", shown.key.model,
                                 tag ? fmt::format(" {:26}", *tag) : ""));
    print(std::cerr, details_of(result, shown));
    print(std::cout, shown.status + '\n');
  }

  // With the name and status that upstream would give it.
  [[nodiscard]] CaseResult as_shown(CaseResult result) const {
    const Trial& trial = *trials_.at(result.key);
    result.status = request_.protocol.status_of(trial, result);
    result.key = trial.shown;
    return result;
  }

  void print(std::ostream& out, const std::string& text) const {
    const std::string clean = printable(text);
    out << clean << std::flush;
    if (request_.card_log.empty()) return;
    append_to_log(request_.card_log, clean);
  }

  [[nodiscard]] const std::vector<CsvRow>& rows() const { return rows_; }

 private:
  static std::string details_of(const CaseResult& result, const CaseResult& shown) {
    std::string text;
    if (result.key.dtype != shown.key.dtype && result.key.dtype != kDtypeAsBuilt) {
      text += fmt::format("assay: the suite's YAML has this model run in {}\n", result.key.dtype);
    }
    for (const std::string& note : result.notes) text += fmt::format("assay: {}\n", note);
    if (!result.error.empty()) text += fmt::format("assay: {}\n", result.error);
    for (const Finding& finding : result.findings) text += fmt::format("assay: {}\n", headline(finding));
    if (const std::string coverage = coverage_label(result.coverage); !coverage.empty()) {
      text += fmt::format("assay: judged {}\n", coverage);
    }
    if (!result.upstream_status.empty() && result.upstream_status != result.status) {
      text += fmt::format("assay: Assay says {}; upstream's rule says {}\n", result.status,
                          result.upstream_status);
    }
    if (shown.status == status::kFailAccuracy && !result.upstream_detail.empty())
      text += result.upstream_detail + '\n';
    return text;
  }

  const Request& request_;
  Store& store_;
  std::map<CaseKey, const Trial*> trials_;
  std::vector<CsvRow> rows_;
};

std::vector<CaseRequest> requests_of(const std::vector<Trial>& trials) {
  std::vector<CaseRequest> requests;
  std::ranges::transform(trials, std::back_inserter(requests), &Trial::request);
  return requests;
}

// A suite's run starts its CSV afresh. A shard must leave the other shards' rows alone.
void prepare_csv(const Request& request, const std::vector<Trial>& trials) {
  if (request.csv.empty()) return;
  const Flags& flags = request.protocol.flags;
  const bool starts_afresh = !flags.has("--only") && !flags.has("--retain-output");
  if (starts_afresh && !request.shares_csv && std::filesystem::is_regular_file(request.csv))
    std::filesystem::remove(request.csv);
  std::vector<CaseKey> stale;
  if (starts_afresh) std::ranges::transform(trials, std::back_inserter(stale), &Trial::shown);
  remove_rows(request.csv, stale);
}

// Reports the trials that need no worker, and returns the others.
std::vector<CaseRequest> settle_without_running(const std::vector<Trial>& trials, const run::Stack& stack,
                                                UpstreamOutput& output) {
  std::vector<CaseRequest> others;
  for (const Trial& trial : trials) {
    const CaseKey& key = trial.request.key;
    const auto unknown = stack.unknown_models.find(model_label(key));
    if (trial.too_large) {
      output.on_finish({.key = key,
                        .status = status::kSkipped,
                        .notes = {"not checked: the suite's YAML lists it under large_models"}});
    } else if (unknown != stack.unknown_models.end()) {
      const bool needs_checkout = key.suite == "torchbench" && trial.request.settings.torchbench_dir.empty();
      output.on_finish({.key = key,
                        .status = status::kEagerFailToRun,
                        .error = unknown->second +
                                 (needs_checkout ? " (name a TorchBench checkout with --torchbench)" : "")});
    } else {
      others.push_back(trial.request);
    }
  }
  return others;
}

bool check_expectations(const std::filesystem::path& folder, const Expectations& expectations,
                        const UpstreamOutput& output) {
  TriagedRun run(folder);
  for (CaseResult& result : run.cases) result = output.as_shown(std::move(result));
  const Gate gate = sort_cases(run, expectations);
  output.print(std::cout, upstream_summary(gate));
  return gate.passes();
}

}  // namespace

bool run_request(const Request& request) {
  const Protocol& protocol = request.protocol;
  for (const std::string& note : request.notes) std::cerr << "assay: note: " << note << '\n';
  if (!request.options.out.empty()) Store::check_free(request.options.out);
  std::optional<Expectations> expectations;
  if (protocol.flags.has("--expect"))
    expectations = read_expectations(protocol.flags.value("--expect"), request.options.settings.backend);

  const bool finds_device = request.devices.empty();
  std::vector<Trial> trials = protocol.trials(
      request.suite_models, finds_device ? std::vector<std::string>{run::kAnyDevice} : request.devices);
  if (trials.empty()) {
    if (!request.shares_csv) throw UserError("no model is left after the filters and the suite's skip lists");
    std::cerr << "assay: note: this shard has no models\n";
    return true;
  }
  run::Engine engine(request.options.engine, requests_of(trials));
  if (finds_device)
    trials = protocol.trials(request.suite_models,
                             {engine.stack().device_bytes.contains("cuda") ? "cuda" : "cpu"});
  prepare_csv(request, trials);

  const std::vector<CaseRequest> cases = requests_of(trials);
  RunInfo info = run::describe_run(request.options, {.cases = cases});
  info.command = "upstream";
  run::record_stack(engine.stack(), info);
  run::OpenRun run(request.options, info, cases);
  run.store.plan(cases);
  std::cerr << fmt::format("assay: `assay explain {}` will have the details\n",
                           text::shell_quote(run.store.folder().string()));
  UpstreamOutput output(request, trials, run.store);
  engine.run(settle_without_running(trials, engine.stack(), output), run.store.folder(), {&output});

  if (!protocol.flags.has("--only")) output.print(std::cout, column_summary(output.rows()));
  const bool as_expected = !expectations || check_expectations(run.store.folder(), *expectations, output);
  if (!request.all_log.empty()) append_to_log(request.all_log, read_text_file(request.card_log).text);
  return as_expected;
}

}  // namespace assay::upstream
