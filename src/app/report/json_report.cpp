#include <nlohmann/json.hpp>
#include <ostream>

#include "app/report/report.h"
#include "app/report/tally.h"
#include "core/explain/explain.h"
#include "core/results/json.h"

namespace assay {
namespace {

constexpr int kJsonReportFormat = 1;

void null_if_empty(Json& object, std::initializer_list<const char*> fields) {
  for (const char* field : fields) {
    if (Json& value = object[field]; value.get_ref<const std::string&>().empty()) value = nullptr;
  }
}

Json reported_case(CaseResult result, const std::vector<const Cause*>& causes) {
  for (Finding& finding : result.findings) finding.errors.cells.clear();
  result.coverage.try_emplace("ops");
  result.coverage.try_emplace("kernels");

  Json json = result;
  json.erase("key");
  json.erase("calls");
  json.update(result.key);
  json["dtype"] = shown_dtype(result);
  null_if_empty(
      json, {"upstream_status", "upstream_detail", "error", "built_dtype", "weights", "log", "evidence_dir"});
  for (Json& finding : json["findings"]) {
    null_if_empty(finding, {"kernel", "pass", "module", "source", "variation", "test", "evidence"});
    if (finding["call"] == 0) finding["call"] = nullptr;
    if (finding["rank"] < 0) finding["rank"] = nullptr;
    if (finding["sample"] < 0) finding["sample"] = nullptr;
    for (const char* picture : {"rows", "columns", "cells"}) finding["errors"].erase(picture);
  }
  for (Json& unchecked : json["unchecked"]) null_if_empty(unchecked, {"cause"});
  Json& ids = json["causes"] = Json::array();
  for (const Cause* cause : causes) ids.push_back(cause->id);
  return json;
}

Json reported_cause(const Cause& cause) {
  const bool located = cause.has_findings();
  Json json = {{"id", cause.id},
               {"grade", name_of(cause.grade)},
               {"title", cause.title},
               {"cases", cause.cases},
               {"example", cause.example},
               {"side", located ? name_of(cause.side) : ""},
               {"stage", located ? name_of(cause.stage) : ""},
               {"op", cause.op},
               {"condition", cause.condition},
               {"support", cause.support},
               {"advice", cause.advice}};
  null_if_empty(json, {"side", "stage", "op", "condition", "support", "advice"});
  return json;
}

Json reported_standing(const SortedCase& sorted) {
  Json json = {
      {"standing", name_of(sorted.standing)}, {"expected", sorted.expected}, {"issue", sorted.issue}};
  null_if_empty(json, {"expected", "issue"});
  return json;
}

Json reported_gate(const Gate& gate, std::size_t cases_in_run) {
  Json missing = Json::array();
  for (const SortedCase& sorted : std::span(gate.cases).subspan(cases_in_run)) missing.push_back(sorted.key);
  return {{"met", gate.passes()}, {"missing", missing}};
}

Json reported_run(const RunInfo& info) {
  return {{"command", info.command},   {"arguments", info.arguments},
          {"started", info.started},   {"fingerprint", info.fingerprint},
          {"settings", info.settings}, {"shard", info.shard},
          {"shards", info.shards}};
}

}  // namespace

// One case or cause a line, which keeps a large report friendly to grep and diff.
void write_json_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options) {
  Json statuses = Json::object();
  for (const StatusCount& each : count_statuses(run.cases)) statuses[each.status] = each.count;
  out << "{\"format\": " << kJsonReportFormat << ",\n \"run\": " << json_text(reported_run(run.store.info()))
      << ",\n \"environment\": " << json_text(run.store.info().environment)
      << ",\n \"statuses\": " << json_text(statuses);
  if (options.gate != nullptr) {
    out << ",\n \"expectations\": " << json_text(reported_gate(*options.gate, run.cases.size()));
  }

  out << ",\n \"cases\": [";
  const auto causes = causes_by_case(run.causes, run.cases.size());
  for (std::size_t i = 0; i < run.cases.size(); ++i) {
    Json json = reported_case(run.cases[i], causes[i]);
    if (options.gate != nullptr) json.update(reported_standing(options.gate->cases[i]));
    out << (i == 0 ? "\n  " : ",\n  ") << json_text(json);
  }
  out << "],\n \"causes\": [";
  for (std::size_t i = 0; i < run.causes.size(); ++i) {
    out << (i == 0 ? "\n  " : ",\n  ") << json_text(reported_cause(run.causes[i]));
  }
  out << "]}\n";
}

}  // namespace assay
