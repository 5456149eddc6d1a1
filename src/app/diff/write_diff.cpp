#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ostream>

#include "app/diff/diff.h"
#include "app/diff/tables.h"
#include "core/explain/explain.h"
#include "core/results/json.h"

namespace assay {
namespace {

struct ChangeWording {
  Change change;
  const char* field;
  const char* title;
};
constexpr std::array<ChangeWording, 8> kChangeWordings{{
    {Change::kNewlyFailing, "newly_failing", "Newly failing"},
    {Change::kFailingDifferently, "failing_differently", "Failing differently"},
    {Change::kMissing, "missing", "Missing"},
    {Change::kStillFailing, "still_failing", "Still failing"},
    {Change::kNotRechecked, "not_rechecked", "Passing without the check that failed"},
    {Change::kFixed, "fixed", "Fixed"},
    {Change::kSkipped, "skipped", "Now skipped"},
    {Change::kNewPassing, "new_passing", "New and passing"},
}};

std::string from_to(const std::string& before, const std::string& after) {
  return before == after
             ? after
             : fmt::format("{} -> {}", before.empty() ? "(none)" : before, after.empty() ? "(none)" : after);
}

std::string status_or_empty(const CaseResult* result) { return result != nullptr ? result->status : ""; }

std::vector<std::string> wrong_causes_of(const CaseResult& result) {
  std::vector<std::string> ids;
  for (const Finding& finding : result.findings) {
    if (finding.grade == Grade::kWrong && std::ranges::count(ids, finding.cause) == 0)
      ids.push_back(finding.cause);
  }
  return ids;
}

TitledTable table_of_causes(const char* title, const std::vector<const Cause*>& causes) {
  TitledTable table{title, {"Id", "Cause"}};
  for (const Cause* cause : causes) table.rows.push_back({cause->id, cause->title});
  return table;
}

std::vector<TitledTable> tables_of(const RunDiff& diff) {
  std::vector<TitledTable> tables{
      table_of_causes("New causes", diff.new_causes), table_of_causes("Gone causes", diff.gone_causes),
      table_of_causes("Causes that were not looked for again", diff.unchecked_causes)};
  for (const ChangeWording& wording : kChangeWordings) {
    TitledTable& table = tables.emplace_back(TitledTable{wording.title, {"Case", "Status", "Causes"}});
    for (const CaseChange& each : diff.cases) {
      if (each.change != wording.change) continue;
      const bool failed_before = each.change == Change::kFixed || each.change == Change::kNotRechecked;
      const CaseResult& failing = failed_before ? *each.before : each.latest();
      table.rows.push_back({case_label(each.latest()),
                            from_to(status_or_empty(each.before), status_or_empty(each.after)),
                            fmt::format("{}", fmt::join(wrong_causes_of(failing), " "))});
    }
  }
  TitledTable moved{"Scores that moved sharply while still passing", {"Op", "Score", "Where"}};
  for (const MovedScore& each : diff.moved_scores) {
    moved.rows.push_back(
        {fmt::format("{} ({})", each.op, each.check),
         from_to(score_label(each.before), score_label(each.after)),
         case_label(*each.example) + (each.cases > 1 ? fmt::format(" and {} more", each.cases - 1) : "")});
  }
  TitledTable environment{"Environment", {"Name", "Change"}};
  for (const ChangedFact& fact : diff.environment)
    environment.rows.push_back({fact.name, from_to(fact.before, fact.after)});
  tables.push_back(std::move(moved));
  tables.push_back(std::move(environment));
  return tables;
}

Json json_of(const RunDiff& diff) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json json{{"format", 1},
            {"old", diff.old_name},
            {"new", diff.new_name},
            {"regressed", diff.regressed()},
            {"unchanged", diff.count(Change::kUnchanged)}};
  for (const ChangeWording& wording : kChangeWordings) {
    Json& list = json[wording.field] = Json::array();
    for (const CaseChange& each : diff.cases) {
      if (each.change != wording.change) continue;
      Json& entry = list.emplace_back(each.latest().key);
      entry["old_status"] = or_null(status_or_empty(each.before));
      entry["new_status"] = or_null(status_or_empty(each.after));
      entry["causes"] = wrong_causes_of(each.latest());
    }
  }
  const auto add_causes = [&](const char* field, const std::vector<const Cause*>& causes) {
    Json& list = json[field] = Json::array();
    for (const Cause* cause : causes)
      list.push_back({{"id", cause->id}, {"grade", name_of(cause->grade)}, {"title", cause->title}});
  };
  add_causes("new_causes", diff.new_causes);
  add_causes("gone_causes", diff.gone_causes);
  add_causes("unchecked_causes", diff.unchecked_causes);
  Json& moved = json["moved_scores"] = Json::array();
  for (const MovedScore& each : diff.moved_scores) {
    moved.push_back({{"check", each.check},
                     {"op", each.op},
                     {"old", each.before},
                     {"new", each.after},
                     {"cases", each.cases},
                     {"example", each.example->key}});
  }
  Json& environment = json["environment"] = Json::object();
  for (const ChangedFact& fact : diff.environment)
    environment[fact.name] = {{"old", or_null(fact.before)}, {"new", or_null(fact.after)}};
  return json;
}

}  // namespace

void write_diff(std::ostream& out, const RunDiff& diff, const std::string& format) {
  if (format == "json") {
    out << json_text(json_of(diff), 1) << '\n';
    return;
  }
  const std::string headline = fmt::format(
      "{} -> {}: {} newly failing, {} failing differently, {} missing, {} still failing, {} fixed, {} "
      "unchanged",
      diff.old_name, diff.new_name, diff.count(Change::kNewlyFailing),
      diff.count(Change::kFailingDifferently), diff.count(Change::kMissing),
      diff.count(Change::kStillFailing), diff.count(Change::kFixed), diff.count(Change::kUnchanged));
  write_tables(out, headline, tables_of(diff), format == "markdown");
}

}  // namespace assay
