#include "app/report/explanation.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <ostream>
#include <set>
#include <sstream>
#include <utility>

#include "app/report/commands.h"
#include "app/report/log_notes.h"
#include "app/report/style.h"
#include "app/report/tally.h"
#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay {
namespace {

constexpr std::size_t kMostBytesExplained = std::size_t{8} << 20;
constexpr std::size_t kMostExplained = 10;  // causes, or cases of a cause
constexpr std::size_t kSourceLines = 400;
constexpr std::size_t kSourceLinesInOverview = 60;
constexpr std::size_t kLogTailLines = 25;

enum class FileEnd { kStart, kEnd };

std::string part_of_file(const std::filesystem::path& path, FileEnd end) {
  std::error_code error;
  const std::size_t size = file_size(path, error);
  std::string bytes(error ? 0 : std::min(size, kMostBytesExplained), '\0');
  std::ifstream file(path, std::ios::binary);
  if (end == FileEnd::kEnd) file.seekg(-std::ssize(bytes), std::ios::end);
  file.read(bytes.data(), std::ssize(bytes));
  bytes.resize(file.gcount());
  return bytes;
}

std::vector<std::string> lines_with_indents(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(std::move(line));
  return lines;
}

// A suite model by its name, with or without the suite; a file model also by the file's name alone.
bool is_model_named(const CaseKey& key, const std::string& lowercase_name) {
  const std::string model = lowercase(key.model);
  if (model == lowercase_name || lowercase(model_label(key)) == lowercase_name) return true;
  if (key.suite != "file") return false;
  const std::string file = model.substr(model.find_last_of("/\\") + 1);
  return file == lowercase_name || file.starts_with(lowercase_name + ".py") ||
         file.starts_with(lowercase_name + ":");
}

class Explainer {
 public:
  Explainer(std::ostream& out, const TriagedRun& run, bool color) : out_(out), run_(run), paint_(color) {}

  void explain_run() {
    source_lines_ = run_.causes.size() > 1 ? kSourceLinesInOverview : kSourceLines;
    out_ << paint_(Tone::kBold, status_line(run_.cases)) << "\n\n";
    for (std::size_t i = 0; i < run_.causes.size(); ++i) {
      if (i < kMostExplained) {
        explain_cause(run_.causes[i]);
        out_ << '\n';
      } else {
        write_title(run_.causes[i]);
      }
    }
    std::size_t shown = 0;
    for (const CaseResult& result : run_.cases) {
      if (explained_.contains(result.key)) continue;
      const bool has_caveat = !has_failed(result) && (is_false_alarm(result) || !result.unchecked.empty() ||
                                                      !result.history.empty());
      if (has_caveat && ++shown <= kMostExplained)
        write_block(explain(result) + "\n", tone_of_status(result.status));
    }
    if (shown > kMostExplained)
      out_ << "and " << shown - kMostExplained << " more like these: name a model to see its cases\n";
    if (!run_.causes.empty() || shown > 0) return;
    const std::string coverage = coverage_label(total_coverage(run_.cases));
    out_ << "No case that ran failed." << (coverage.empty() ? "" : " Judged: " + coverage + ".") << '\n';
  }

  void explain_cause(const Cause& cause) {
    write_title(cause);
    if (cause.grade != CauseGrade::kUnchecked) write_row("basis", cause.support);
    write_row("note", missed_upstream_note(run_, cause));
    for (std::size_t i = 0; i < std::min(cause.cases.size(), kMostExplained); ++i) {
      write_row(i == 0 ? "cases" : "", case_label(run_.cases[cause.cases[i]]));
    }
    if (cause.cases.size() > kMostExplained)
      write_row("", fmt::format("and {} more", cause.cases.size() - kMostExplained));
    out_ << '\n';

    CaseResult example = run_.cases[cause.example];
    std::erase_if(example.findings, [&](const Finding& finding) { return finding.cause != cause.id; });
    explain_case(example);
    write_row("repro", repro_command(run_.store, cause));
  }

  void explain_model(const std::vector<std::size_t>& cases) {
    const auto causes = causes_by_case(run_.causes, run_.cases.size());
    for (const std::size_t index : cases) {
      if (index != cases.front()) out_ << '\n';
      explain_case(run_.cases[index]);
      for (const Cause* cause : causes[index]) write_row("cause", cause->id + "  " + cause->title);
    }
  }

 private:
  void write_title(const Cause& cause) {
    out_ << paint_(tone_of(cause.grade), cause.id) << "  " << paint_(Tone::kBold, cause.title) << '\n';
  }

  void write_row(std::string_view label, const std::string& text) {
    if (!text.empty()) out_ << fmt::format("  {:<8} {}\n", label, printable_line(text));
  }

  // Lines that start a paragraph stand out.
  void write_block(const std::string& block, Tone first_line) {
    Tone tone = first_line;
    for (const std::string& line : lines_with_indents(block)) {
      out_ << paint_(line.empty() || line.starts_with(' ') ? Tone::kPlain : std::exchange(tone, Tone::kBold),
                     line)
           << '\n';
    }
  }

  void write_section(const std::string& heading, std::span<const std::string> lines) {
    if (lines.empty()) return;
    out_ << '\n' << paint_(Tone::kBold, heading) << '\n';
    for (const std::string& line : lines) out_ << (line.empty() ? "" : "  ") << printable(line) << '\n';
  }

  void explain_case(CaseResult result) {
    explained_.insert(result.key);
    if (is_false_alarm(result)) result.calls = run_.store.calls(result.key);
    write_block(explain(result), tone_of_status(result.status));
    for (const Finding& finding : result.findings) {
      write_evidence(result, finding, "kernel.txt", "Generated source");
      write_evidence(result, finding, "graph.txt", "Graph");
    }
    const auto log = run_.store.resolve(result.log);
    if (log) write_log_notes(result, part_of_file(*log, FileEnd::kEnd));
    if (!has_failed(result) && result.findings.empty()) return;
    out_ << '\n';
    if (log) write_row("log", (run_.store.folder() / result.log).string());
    write_row("re-run", rerun_command(run_.store, result.key));
  }

  void write_evidence(const CaseResult& result, const Finding& finding, const char* file, const char* what) {
    const auto path = run_.store.evidence_file(result, finding, file);
    if (!path) return;
    std::vector<std::string> lines = lines_with_indents(part_of_file(*path, FileEnd::kStart));
    if (lines.size() > source_lines_) {
      lines[source_lines_] =
          fmt::format("... and {} in the file",
                      counted(std::ssize(lines) - static_cast<std::int64_t>(source_lines_), "more line"));
      lines.resize(source_lines_ + 1);
    }
    write_section(fmt::format("{} for {} ({})", what, culprit_label(finding),
                              (run_.store.folder() / result.evidence_dir / finding.evidence / file).string()),
                  lines);
  }

  void write_log_notes(const CaseResult& result, const std::string& log) {
    const LogNotes notes = notes_in_log(log);
    write_section("Compiler notes in the log", notes.compiler);
    write_section("Inductor's debug trace", notes.debug_traces);
    if (!has_failed(result) || result.status == status::kFailAccuracy) return;
    const std::vector<std::string> lines = lines_with_indents(log);
    write_section("The end of the log", std::span(lines).last(std::min(lines.size(), kLogTailLines)));
  }

  std::ostream& out_;
  const TriagedRun& run_;
  Painter paint_;
  std::size_t source_lines_ = kSourceLines;
  std::set<CaseKey> explained_;
};

}  // namespace

void write_explanation(std::ostream& out, const TriagedRun& run, const std::string& subject, bool color) {
  Explainer explainer(out, run, color);
  const std::string name = lowercase(trimmed(subject));
  if (name.empty()) return explainer.explain_run();

  std::vector<std::size_t> cases;
  std::set<std::string> known;
  for (std::size_t i = 0; i < run.cases.size(); ++i) {
    const CaseKey& key = run.cases[i].key;
    if (is_model_named(key, name)) cases.push_back(i);
    known.insert(name.find(':') == std::string::npos ? key.model : model_label(key));
  }
  if (!cases.empty()) return explainer.explain_model(cases);
  if (known.empty() ||
      (name.front() == 'c' && name.find_first_not_of("0123456789", 1) == std::string::npos)) {
    return explainer.explain_cause(cause_named(run.causes, subject));
  }
  throw UserError(fmt::format("this run has no model or cause '{}'; did you mean '{}'?", excerpt(subject),
                              printable_line(text::nearest(subject, {known.begin(), known.end()}))));
}

}  // namespace assay
