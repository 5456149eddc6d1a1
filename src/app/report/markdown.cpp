// A bug report to paste into an issue tracker. Lists are capped, since trackers limit an issue's length.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ostream>
#include <set>

#include "app/expect/summary.h"
#include "app/formats/statuses.h"
#include "app/report/commands.h"
#include "app/report/escape.h"
#include "app/report/report.h"
#include "app/report/tally.h"
#include "core/explain/explain.h"

namespace assay {
namespace {

constexpr std::size_t kMostMarkdownRows = 200;
constexpr std::size_t kMostMarkdownCauses = 8;

// One model's cases, by mode and device, then as lists of dtypes.
using DtypesByMode = std::map<std::string, std::vector<std::string>>;
struct ModelOutcomes {
  std::map<std::string, DtypesByMode> failing;  // by status
  DtypesByMode passing;
  std::size_t failed = 0;
  std::string suite;
};

std::string scenarios_in_words(const DtypesByMode& scenarios) {
  std::vector<std::string> parts;
  for (const auto& [mode, dtypes] : scenarios)
    parts.push_back(fmt::format("{}: {}", mode, fmt::join(dtypes, ", ")));
  return markdown_text(fmt::format("{}", fmt::join(parts, "; ")));
}

class MarkdownWriter {
 public:
  MarkdownWriter(std::ostream& out, const TriagedRun& run) : out_(out), run_(run) {}

  void write_run(const Gate* gate) {
    out_ << "# Accuracy of " << markdown_text(status_line(run_.cases)) << "\n\n";
    if (const std::string coverage = coverage_label(total_coverage(run_.cases)); !coverage.empty()) {
      out_ << "Judged: " << coverage << ".\n\n";
    }
    if (gate != nullptr) out_ << markdown_block(gate_summary(*gate)) << '\n';
    write_cause_table();
    std::vector<bool> failed;
    for (const CaseResult& result : run_.cases) failed.push_back(has_failed(result));
    write_failures(failed);
    for (const Cause& cause :
         std::span(run_.causes).first(std::min(run_.causes.size(), kMostMarkdownCauses))) {
      out_ << "## " << cause.id << ": " << markdown_text(cause.claim) << "\n\n";
      write_example(cause);
      write_commands(cause);
    }
    write_versions();
  }

  void write_cause(const Cause& cause) {
    out_ << "# " << markdown_text(cause.claim) << "\n\n";
    write_example(cause);
    out_ << "## To reproduce\n\n";
    write_commands(cause);
    if (cause.grade == CauseGrade::kImprecise) {
      out_ << "Seen in " << markdown_text(first_few(models_of(run_, cause), kMostMarkdownRows))
           << ". It fails no case.\n\n";
    } else {
      std::vector<bool> failed(run_.cases.size());
      for (const std::size_t index : cause.cases) failed[index] = true;
      write_failures(failed);
    }
    write_versions();
  }

 private:
  void write_cause_table() {
    if (run_.causes.empty()) return;
    out_ << "| Cause | Grade | What is at fault | Cases |\n|---|---|---|--:|\n";
    for (const Cause& cause : std::span(run_.causes).first(std::min(run_.causes.size(), kMostMarkdownRows))) {
      out_ << fmt::format("| {} | {} | {} | {} |\n", cause.id, name_of(cause.grade),
                          markdown_text(cause.claim), count_label(std::ssize(cause.cases)));
    }
    end_table(run_.causes.size(), "more cause");
  }

  void end_table(std::size_t rows, std::string_view noun) {
    if (rows > kMostMarkdownRows) {
      out_ << "\nAnd " << counted(static_cast<std::int64_t>(rows - kMostMarkdownRows), noun)
           << ", which the HTML and JSON reports list.\n";
    }
    out_ << '\n';
  }

  void write_example(const Cause& cause) {
    const CaseResult& example = run_.cases[cause.example];
    std::string text = fmt::format("{}  {}\n", cause.id, cause.title);
    for (const std::string& line : {cause.support, missed_upstream_note(run_, cause)}) {
      if (!line.empty()) text += fmt::format("{:{}}  {}\n", "", cause.id.size(), line);
    }
    const Finding* finding = finding_of(example, cause);
    text += finding != nullptr ? fmt::format("\nIn {}:\n{}", case_label(example), explain(*finding))
                               : "\n" + explain(example);
    out_ << markdown_block(text) << '\n';
  }

  void write_commands(const Cause& cause) {
    const CaseResult& example = run_.cases[cause.example];
    std::string commands = rerun_command(run_.store, example.key, finding_of(example, cause)) + "\n";
    if (const std::string repro = repro_command(run_.store, cause); !repro.empty()) {
      commands += fmt::format(
          "# With the run's folder at hand, this writes a reproducer that needs no model:\n{}\n", repro);
    }
    out_ << markdown_block(commands, "sh") << '\n';
  }

  void write_failures(const std::vector<bool>& failed) {
    const bool one_device = std::ranges::all_of(run_.cases, [&](const CaseResult& result) {
      return result.key.device == run_.cases.front().key.device;
    });
    std::map<std::string, ModelOutcomes> models;
    for (std::size_t i = 0; i < run_.cases.size(); ++i) {
      const CaseResult& result = run_.cases[i];
      scenarios_[result.key.suite].insert(
          {.dtype = result.key.dtype, .mode = result.key.mode, .device = result.key.device});
      ModelOutcomes& model = models[model_label(result.key)];
      const std::string mode = one_device ? result.key.mode : result.key.mode + " on " + result.key.device;
      model.suite = result.key.suite;
      if (failed[i]) {
        ++model.failed;
        model.failing[result.status][mode].push_back(shown_dtype(result));
      } else if (is_passing(result.status)) {
        model.passing[mode].push_back(shown_dtype(result));
      }
    }
    std::erase_if(models, [](const auto& entry) { return entry.second.failed == 0; });
    if (models.empty()) return;
    out_ << "## Cases\n\n";
    write_dtypes(failed, models);
    write_models(models);
  }

  void write_dtypes(const std::vector<bool>& failed, const std::map<std::string, ModelOutcomes>& models) {
    struct DtypeCount {
      int run = 0;
      int failed = 0;
      int passed = 0;  // by models that fail elsewhere
    };
    std::map<std::string, DtypeCount> counts;
    for (std::size_t i = 0; i < run_.cases.size(); ++i) {
      const CaseResult& result = run_.cases[i];
      DtypeCount& count = counts[shown_dtype(result)];
      count.run += is_passing(result.status) || has_failed(result) ? 1 : 0;
      count.failed += failed[i] ? 1 : 0;
      count.passed += is_passing(result.status) && models.contains(model_label(result.key)) ? 1 : 0;
    }
    std::vector<std::string> failing;
    std::vector<std::string> passing;
    for (const auto& [dtype, count] : counts) {
      if (count.failed > 0) failing.push_back(fmt::format("{} ({} of {})", dtype, count.failed, count.run));
      if (count.failed == 0 && count.passed > 0) passing.push_back(dtype);
    }
    out_ << "Fails in " << markdown_text(in_words(failing)) << ".";
    if (!passing.empty()) out_ << " Passes in " << markdown_text(in_words(passing)) << ".";
    out_ << "\n\n";
  }

  void write_models(const std::map<std::string, ModelOutcomes>& models) {
    std::vector<std::string> everywhere;
    for (const auto& [name, model] : models) {
      if (model.failed > 1 && model.failed == scenarios_.at(model.suite).size()) everywhere.push_back(name);
    }
    if (!everywhere.empty()) {
      out_ << "**Failed in every scenario:** " << markdown_text(first_few(everywhere, kMostMarkdownRows))
           << "\n\n";
    }
    out_ << "| Model | Status | Fails in | Passes in |\n|---|---|---|---|\n";
    std::size_t rows = 0;
    for (const auto& [name, model] : models) {
      for (const auto& [status, scenarios] : model.failing) {
        if (++rows > kMostMarkdownRows) continue;
        out_ << fmt::format("| {} | {} | {} | {} |\n", markdown_text(name), markdown_text(status),
                            scenarios_in_words(scenarios), scenarios_in_words(model.passing));
      }
    }
    end_table(rows, "more row");
  }

  void write_versions() {
    std::string text;
    for (const auto& [name, value] : run_.store.info().environment)
      text += fmt::format("{}: {}\n", name, value);
    out_ << "## Versions\n\n" << (text.empty() ? "The run recorded none.\n" : markdown_block(text));
  }

  std::ostream& out_;
  const TriagedRun& run_;
  std::map<std::string, std::set<CaseKey>> scenarios_;  // by suite
};

}  // namespace

void write_markdown_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options) {
  MarkdownWriter writer(out, run);
  if (options.cause != nullptr) {
    writer.write_cause(*options.cause);
  } else {
    writer.write_run(options.gate);
  }
}

}  // namespace assay
