#include "app/exec/reports.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/formats/text_file.h"
#include "core/judge/ledger.h"
#include "core/judge/sampler.h"
#include "core/results/json.h"

namespace assay::exec {
namespace {

void add_obligations(const CaseResult& part, judge::Ledger& ledger) {
  for (const auto& [check, coverage] : part.coverage) ledger.add_judged(check, coverage.judged);
  for (const Unchecked& unchecked : part.unchecked) ledger.add_unchecked(unchecked);
  for (const Call& call : part.calls) ledger.add_call(call);
  for (const Finding& finding : part.findings) ledger.add_occurrence({finding, {}});
}

void add_remarks(const CaseResult& part, CaseResult& whole) {
  if (!part.key.device.empty() && part.key.device != "cpu") whole.key.device = part.key.device;
  if (part.key.mode == "training") whole.key.mode = part.key.mode;
  if (!part.error.empty()) {
    whole.status = status::kFailToRun;
    whole.error = part.error;
  }
  for (const auto& [what, sampled] : part.sampling) whole.sampling[what] += sampled;
  for (const std::string& note : part.notes) {
    if (std::ranges::find(whole.notes, note) == whole.notes.end()) whole.notes.push_back(note);
  }
}

std::vector<Finding> findings_by_rank(const ProcessReports& reports) {
  std::map<int, std::vector<judge::Occurrence>> by_rank;
  for (const auto& [process, report] : reports) {
    for (Finding finding : report.result.findings) {
      if (!finding.evidence.empty()) finding.evidence = fmt::format("{}/{}", process, finding.evidence);
      by_rank[finding.rank].push_back({finding, {}});
    }
  }
  std::vector<Finding> findings;
  for (auto& entry : by_rank)
    std::ranges::move(judge::findings_from(std::move(entry.second), {}), std::back_inserter(findings));
  std::ranges::stable_sort(findings, {}, [](const Finding& one) { return std::pair(one.grade, -one.score); });
  return findings;
}

}  // namespace

bool refresh(ProcessReports& reports, const std::filesystem::path& folder, const run::Redactor& redactor) {
  bool has_changed = false;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const auto file = entry.path() / "report.json";
    std::error_code absent;
    const auto written = last_write_time(file, absent);
    const std::string process = entry.path().filename().string();
    if (reports.contains(process) && reports.at(process).written == written) continue;
    has_changed = true;
    ProcessReport& report = reports[process];
    if (absent) {
      report.result.unchecked.push_back({.check = "ops",
                                         .what = "a process",
                                         .why = "it could not save its report",
                                         .reason = Reason::kAuditFailed});
    } else {
      const Json json = Json::parse(redactor.redact(read_text_file(file).text));
      report = {json.at("result"), json.at("environment"), json.at("python")};
    }
    report.written = written;
  }
  return has_changed;
}

CaseResult merged(const ProcessReports& reports, const std::vector<std::string>& checks, CaseResult result) {
  judge::Ledger ledger(checks);
  for (const auto& entry : reports) {
    // A launcher that computes nothing leaves nothing unchecked, so long as another process does compute.
    CaseResult part = entry.second.result;
    std::erase_if(part.unchecked, [](const Unchecked& one) { return one.reason == Reason::kNoResults; });
    add_obligations(part, ledger);
    add_remarks(part, result);
  }
  if (reports.empty()) {
    ledger.add_unchecked({.check = checks.front(),
                          .what = "the program",
                          .why = "Assay saw no process run a PyTorch op; it joins each through PYTHONPATH, "
                                 "which `python -I` and `python -E` ignore",
                          .reason = Reason::kNoResults});
  }
  result = ledger.conclude(std::move(result));
  result.findings = findings_by_rank(reports);
  if (const std::string note = judge::sampling_note(result.sampling); !note.empty())
    result.notes.push_back(note);
  return result;
}

}  // namespace assay::exec
