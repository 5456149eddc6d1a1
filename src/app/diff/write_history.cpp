
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ostream>

#include "app/diff/history.h"
#include "app/diff/tables.h"
#include "core/explain/explain.h"
#include "core/results/json.h"

namespace assay {
namespace {

// In the order of Trend.
constexpr std::array kTrendFields{"flaky", "newly_failing", "failing", "fixed", "passing", "not_run"};
constexpr std::array kTrendTitles{"Flaky", "Newly failing",  "Always failing",
                                  "Fixed", "Always passing", "Never run"};

Json json_of(const History& history) {
  Json cases = Json::array();
  for (const CaseHistory& each : history.cases) {
    Json& entry = cases.emplace_back(each.key);
    entry["trend"] = kTrendFields.at(static_cast<std::size_t>(each.trend));
    entry["why"] = each.why;
    Json& statuses = entry["statuses"] = Json::array();
    for (const Sighting& seen : each.runs)
      statuses.push_back(seen.status.empty() ? Json() : Json(seen.status));
  }
  return {{"format", 1}, {"runs", history.runs}, {"cases", std::move(cases)}};
}

}  // namespace

void write_history(std::ostream& out, const History& history, const std::string& format, bool all) {
  if (format == "json") {
    out << json_text(json_of(history), 1) << '\n';
    return;
  }

  std::vector<TitledTable> tables;
  tables.reserve(kTrendTitles.size());
  for (const char* title : kTrendTitles) tables.push_back({title, {"Case", "Runs", "Note"}});
  for (const CaseHistory& each : history.cases) {
    if (all || each.trend != Trend::kPassing) {
      tables[static_cast<std::size_t>(each.trend)].rows.push_back(
          {case_label(each.key), each.marks(), each.why});
    }
  }
  const auto count = [&](Trend trend) {
    return std::ranges::count(history.cases, trend, &CaseHistory::trend);
  };
  write_tables(
      out,
      fmt::format("{} in {}, oldest first (P passed, F failed, - no result): {} flaky, {} always passing",
                  counted(std::ssize(history.cases), "case"), counted(std::ssize(history.runs), "run"),
                  count(Trend::kFlaky), count(Trend::kPassing)),
      tables, format == "markdown");
}

}  // namespace assay
