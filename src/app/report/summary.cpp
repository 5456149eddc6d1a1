#include "app/report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ostream>
#include <set>

#include "app/formats/statuses.h"
#include "app/report/commands.h"
#include "app/report/style.h"
#include "app/report/tally.h"
#include "core/explain/explain.h"

namespace assay {
namespace {

constexpr std::size_t kMostCausesSummarised = 12;
constexpr std::size_t kMostModelsNamed = 3;
constexpr std::size_t kMostCaseLines = 200;
constexpr std::size_t kMostSkippedOpsNamed = 12;
constexpr std::size_t kWidestModelColumn = 48;

class SummaryWriter {
 public:
  SummaryWriter(std::ostream& out, const TriagedRun& run, bool color) : out_(out), run_(run), paint_(color) {}

  void write() {
    const std::size_t shown = std::min(run_.causes.size(), kMostCausesSummarised);
    for (const Cause& cause : std::span(run_.causes).first(shown)) write_cause(cause);
    if (shown < run_.causes.size()) {
      out_ << "and " << counted(std::ssize(run_.causes) - static_cast<std::int64_t>(shown), "more cause")
           << ", which --format html or json lists\n\n";
    }
    write_totals();
    write_next_steps();
  }

 private:
  void row(std::string_view label, const std::string& painted) {
    out_ << paint_(Tone::kDim, fmt::format("{:<8}", label)) << ' ' << painted << '\n';
  }
  void plain_row(std::string_view label, const std::string& text) {
    if (!text.empty()) row(label, paint_(Tone::kPlain, text));
  }

  void write_cause(const Cause& cause) {
    out_ << paint_(tone_of(cause.grade), cause.id) << "  " << paint_(Tone::kBold, cause.title) << '\n';
    const CaseResult& example = run_.cases[cause.example];
    if (const Finding* finding = finding_of(example, cause)) {
      plain_row("  where", place_label(*finding));
      plain_row("  sample", sample_label(*finding));
      plain_row("  when", occasion_label(*finding));
      plain_row("  kernel", finding->kernel);
      plain_row("  score", score_label(finding->score));
      if (cause.grade == CauseGrade::kImprecise) plain_row("  why", finding->reason);
    }
    if (cause.grade == CauseGrade::kUnchecked) plain_row("  why", cause.support);
    plain_row("  to do", cause.advice);
    plain_row("  in", cause.cases.size() == 1 ? case_label(example)
                                              : first_few(models_of(run_, cause), kMostModelsNamed));
    if (const auto log = run_.store.resolve(example.log); log && !cause.has_findings()) {
      plain_row("  log", (run_.store.folder() / example.log).string());
    }
    plain_row("  script", plain_program_commands(run_.store, example));
    plain_row("  note", missed_upstream_note(run_, cause));
    out_ << '\n';
  }

  void write_totals() {
    std::vector<std::string> counts;
    for (const StatusCount& each : count_statuses(run_.cases)) {
      counts.push_back(paint_(tone_of_status(each.status), count_label(each.count) + " " + each.status));
    }
    row("result", fmt::format("{}{}{}", paint_(Tone::kBold, counted(std::ssize(run_.cases), "case")),
                              counts.empty() ? "" : ": ", fmt::join(counts, ", ")));
    plain_row("judged", coverage_label(total_coverage(run_.cases)));
    write_skipped_ops();
    for (const CaseResult& result : run_.cases) {
      if (result.key.suite != kExecSuite) continue;
      plain_row("error", result.status == status::kFailAccuracy ? result.error : "");
      for (const std::string& note : result.notes) plain_row("note", note);
    }
    note_cases(is_false_alarm, "upstream's rule would fail {} for rounding alone");
    note_cases(
        [](const CaseResult& result) { return is_passing(result.status) && !result.unchecked.empty(); },
        "an earlier release passed {} with something unchecked");
    note_cases([](const CaseResult& result) { return !compiled_share_label(result).empty(); },
               "graph breaks left some ops uncompiled in {}");
    note_cases(
        [this](const CaseResult& result) {
          const bool has_pretrained = result.key.suite == "timm" || result.key.suite == "torchbench";
          return has_pretrained && result.weights == "random" &&
                 run_.store.info().settings.weights != "random";
        },
        "random weights were used in {}");
    if (run_.store.info().command == "run" &&
        std::ranges::count(run_.cases, status::kNotRun, &CaseResult::status) > 0) {
      plain_row("resume", resume_command(run_.store));
    }
    plain_row("saved", run_.store.folder().string());
  }

  // By dtype, as a backend's to-do list.
  void write_skipped_ops() {
    std::map<std::string, std::set<std::string>> skipped;
    for (const CaseResult& result : run_.cases) {
      if (result.key.suite == kOpsSuite && result.status == status::kSkipped)
        skipped[result.key.dtype + " " + result.key.mode].insert(result.key.model);
    }
    for (const auto& [scenario, ops] : skipped)
      plain_row("skipped", scenario + ": " + first_few({ops.begin(), ops.end()}, kMostSkippedOpsNamed));
  }

  template <class Test>
  void note_cases(Test test, std::string_view sentence) {
    const auto count = std::ranges::count_if(run_.cases, test);
    if (count == 0) return;
    const CaseResult& first = *std::ranges::find_if(run_.cases, test);
    plain_row("note", fmt::format("{}: {}", fmt::format(fmt::runtime(sentence), counted(count, "case")),
                                  explain_command(run_.store, model_label(first.key))));
  }

  void write_next_steps() {
    if (run_.causes.empty()) return;
    const Cause& worst = run_.causes.front();
    out_ << '\n';
    plain_row("explain", explain_command(run_.store, worst.id));
    plain_row("repro", repro_command(run_.store, worst));
    const CaseResult& example = run_.cases[worst.example];
    plain_row("re-run", rerun_command(run_.store, example.key, finding_of(example, worst)));
    if (const auto failed = std::ranges::count_if(run_.cases, has_failed); failed > 1) {
      plain_row("or all", rerun_failures_command(run_.store, run_.cases[worst.example].key.device));
    }
  }

  std::ostream& out_;
  const TriagedRun& run_;
  Painter paint_;
};

}  // namespace

void write_summary(std::ostream& out, const TriagedRun& run, bool color) {
  SummaryWriter(out, run, color).write();
}

void write_case_lines(std::ostream& out, const TriagedRun& run, bool color) {
  const Painter paint(color);
  std::vector<std::size_t> listed;
  std::size_t status_width = 0;
  std::size_t model_width = 0;
  std::size_t scenario_width = 0;
  for (std::size_t i = 0; i < run.cases.size() && listed.size() < kMostCaseLines; ++i) {
    const CaseResult& result = run.cases[i];
    if (run.cases.size() > kMostCaseLines && !is_failing(result.status)) continue;
    listed.push_back(i);
    status_width = std::max(status_width, result.status.size());
    model_width = std::min(std::max(model_width, model_label(result.key).size()), kWidestModelColumn);
    scenario_width = std::max(scenario_width, scenario_label(result).size());
  }
  const auto causes = causes_by_case(run.causes, run.cases.size());
  for (const std::size_t i : listed) {
    const CaseResult& result = run.cases[i];
    out << paint(tone_of_status(result.status), fmt::format("{:<{}}", result.status, status_width)) << "  "
        << paint(Tone::kPlain, fmt::format("{:<{}}  {:<{}}", model_label(result.key), model_width,
                                           scenario_label(result), causes[i].empty() ? 0 : scenario_width));
    for (const Cause* cause : causes[i]) out << "  " << paint(tone_of(cause->grade), cause->id);
    out << '\n';
  }
  if (listed.size() < run.cases.size()) {
    out << paint(Tone::kDim, fmt::format("{} not listed; --format csv has every case",
                                         counted(std::ssize(run.cases) - std::ssize(listed), "case")))
        << '\n';
  }
  if (!run.cases.empty()) out << '\n';
}

}  // namespace assay
