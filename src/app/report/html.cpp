// One page that needs nothing else: the run goes in as JSON, and resources/report.js draws it.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>

#include "app/expect/summary.h"
#include "app/formats/statuses.h"
#include "app/report/commands.h"
#include "app/report/report.h"
#include "app/report/tally.h"
#include "core/explain/explain.h"
#include "core/results/json.h"

namespace assay {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): their lengths are those of the files
constexpr char kReportPage[] = {
#include "resources/report.html.inc"
};
constexpr char kReportStyle[] = {
#include "resources/report.css.inc"
};
constexpr char kReportScript[] = {
#include "resources/report.js.inc"
};
// NOLINTEND(modernize-avoid-c-arrays)

// With no "<" in it, no text can end the script element that holds it.
void write_inert_json(std::ostream& out, const Json& json) {
  const std::string text = json_text(json);
  std::string_view rest = text;
  for (std::size_t at = 0; (at = rest.find('<')) != std::string_view::npos; rest.remove_prefix(at + 1)) {
    out << rest.substr(0, at) << "\\u003c";
  }
  out << rest;
}

// Why the device ran none or only some of an op's samples. Empty if it lacks nothing.
std::string what_the_device_lacks(const CaseResult& result) {
  const auto found = result.counters.find("samples_unimplemented");
  return found == result.counters.end() || result.notes.empty() ? "" : result.notes.back();
}

// The class that colours the case on the page.
const char* page_verdict(const CaseResult& result) {
  if (result.status == status::kInconclusive) return "unchecked";
  if (has_failed(result)) return result.status == status::kFailAccuracy ? "wrong" : "error";
  if (!is_passing(result.status)) return what_the_device_lacks(result).empty() ? "none" : "missing";
  return result.findings.empty() ? "pass" : "imprecise";
}

Json page_finding(const Finding& finding) {
  Json facts = Json::array();
  for (const Fact& fact : facts_of(finding))
    facts.push_back(Json::array({fact.label, fmt::format("{}", fmt::join(fact.lines, "\n"))}));
  std::string cells;  // one digit each: 0 is right, 9 all wrong
  for (const int percent : finding.errors.cells)
    cells += static_cast<char>('0' + (std::clamp(percent, 0, 100) * 9 + 99) / 100);
  return {{"headline", headline(finding)},
          {"grade", finding.grade},
          {"facts", std::move(facts)},
          {"cells", std::move(cells)},
          {"columns", finding.errors.columns}};
}

Json page_case(const CaseResult& result, const std::vector<ScoreProfile>& profiles) {
  Json json = {{"model", model_label(result.key)},
               {"scenario", scenario_label(result)},
               {"status", result.status},
               {"verdict", page_verdict(result)}};
  if (const std::string lacks = what_the_device_lacks(result); !lacks.empty()) json["lacks"] = lacks;
  const auto fact = [&](const char* label, const std::string& text) {
    if (!text.empty()) json["facts"].push_back(Json::array({label, text}));
  };
  fact("error", result.error);
  fact("judged", coverage_label(result.coverage));
  fact("compiled", compiled_share_label(result));
  fact("upstream", result.upstream_detail.empty() ? result.upstream_status
                                                  : result.upstream_status + " " + result.upstream_detail);
  fact("earlier", fmt::format("{}", fmt::join(result.history, ", then ")));
  fact("time", result.seconds > 0 ? fmt::format("{:.1f} s", result.seconds) : "");
  for (const std::string& note : result.notes) fact("note", note);
  for (const ScoreProfile& profile : profiles) json["profiles"][profile.check] = profile.levels;
  for (const Finding& finding : result.findings) json["findings"].push_back(page_finding(finding));
  if (const std::string remarks = explain_unchecked(result) + explain_upstream_disagreement(result);
      !remarks.empty()) {
    json["remarks"] = remarks;
  }
  return json;
}

Json page_cause(const TriagedRun& run, const Cause& cause) {
  const Finding* finding = finding_of(run.cases[cause.example], cause);
  return {{"id", cause.id},
          {"grade", name_of(cause.grade)},
          {"title", cause.title},
          {"support", cause.support},
          {"advice", cause.advice},
          {"place", finding != nullptr ? place_label(*finding) : ""},
          {"models", first_few(models_of(run, cause), 3)},
          {"missed", missed_upstream_note(run, cause)},
          {"command", cause.can_be_reproduced() ? repro_command(run.store, cause)
                                                : explain_command(run.store, cause.id)},
          {"cases", cause.cases},
          {"example", cause.example}};
}

void write_page_data(std::ostream& out, const TriagedRun& run, const Gate* gate) {
  std::vector<std::vector<ScoreProfile>> profiles;
  run.store.snapshot([&] {
    for (const CaseResult& result : run.cases) profiles.push_back(run.store.profiles(result.key));
  });
  Json about = {
      {"folder", run.store.folder().string()},
      {"started", run.store.info().started},
      {"statuses", status_line(run.cases)},
      {"coverage", coverage_label(total_coverage(run.cases))},
      {"expectations", gate != nullptr ? gate_summary(*gate) : ""},
      {"environment", run.store.info().environment},
      {"hasOps", std::ranges::any_of(run.cases, [](auto& one) { return one.key.suite == kOpsSuite; })},
      {"levelOfOne", kProfileLevelOfOne},
      {"causes", Json::array()}};
  for (const Cause& cause : run.causes) about["causes"].push_back(page_cause(run, cause));

  out << "{\"run\":";
  write_inert_json(out, about);
  out << ",\"cases\":[";
  for (std::size_t i = 0; i < run.cases.size(); ++i) {
    out << (i == 0 ? "\n" : ",\n");
    write_inert_json(out, page_case(run.cases[i], profiles[i]));
  }
  out << "]}";
}

}  // namespace

void write_html_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options) {
  std::string_view page(kReportPage, sizeof kReportPage);
  const auto write_up_to = [&](std::string_view slot) {
    const std::size_t at = page.find(slot);
    out << page.substr(0, at);
    page.remove_prefix(at + slot.size());
  };
  write_up_to("/* style */");
  out << std::string_view(kReportStyle, sizeof kReportStyle);
  write_up_to("/* data */");
  write_page_data(out, run, options.gate);
  write_up_to("/* script */");
  out << std::string_view(kReportScript, sizeof kReportScript) << page;
}

}  // namespace assay
