#include "app/report/tally.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "app/formats/statuses.h"
#include "core/explain/explain.h"

namespace assay {

std::vector<StatusCount> count_statuses(std::span<const CaseResult> cases) {
  std::map<std::string, std::int64_t> by_status;
  for (const CaseResult& result : cases) ++by_status[result.status];
  std::vector<StatusCount> counts;
  counts.reserve(by_status.size());
  for (const auto& [status, count] : by_status) counts.push_back({status, count});
  std::ranges::stable_sort(
      counts, {}, [](const StatusCount& each) { return std::tuple(!is_passing(each.status), -each.count); });
  return counts;
}

std::string status_line(std::span<const CaseResult> cases) {
  std::vector<std::string> parts;
  for (const StatusCount& each : count_statuses(cases))
    parts.push_back(count_label(each.count) + " " + each.status);
  return fmt::format("{}{}{}", counted(std::ssize(cases), "case"), parts.empty() ? "" : ": ",
                     fmt::join(parts, ", "));
}

std::map<std::string, Coverage> total_coverage(std::span<const CaseResult> cases) {
  std::map<std::string, Coverage> total;
  for (const CaseResult& result : cases) {
    for (const auto& [check, coverage] : result.coverage) {
      total[check].judged += coverage.judged;
      total[check].total += coverage.total;
    }
  }
  return total;
}

std::string scenario_label(const CaseResult& result) {
  return fmt::format("{} {} {}", shown_dtype(result), result.key.mode, result.key.device);
}

std::vector<std::string> models_of(const TriagedRun& run, const Cause& cause) {
  std::set<std::string> seen;
  std::vector<std::string> models;
  for (const std::size_t index : cause.cases) {
    std::string model = model_label(run.cases[index].key);
    if (seen.insert(model).second) models.push_back(std::move(model));
  }
  return models;
}

std::string missed_upstream_note(const TriagedRun& run, const Cause& cause) {
  const auto missed = std::ranges::count_if(
      cause.cases, [&](std::size_t index) { return is_passing(run.cases[index].upstream_status); });
  if (missed == 0 || cause.grade != CauseGrade::kWrong) return "";
  if (missed == std::ssize(cause.cases))
    return missed == 1 ? "upstream's rule passes this case" : "upstream's rule passes all of these cases";
  return fmt::format("upstream's rule passes {} of these {}", count_label(missed),
                     counted(std::ssize(cause.cases), "case"));
}

}  // namespace assay
