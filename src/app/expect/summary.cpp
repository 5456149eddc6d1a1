#include "app/expect/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <vector>

#include "app/formats/scenario.h"
#include "core/explain/explain.h"

namespace assay {
namespace {

std::string python_string(std::string_view text) {
  std::string result = "'";
  for (const char c : text) {
    if (c == '\'' || c == '\\') result += '\\';
    result += c == '\n' ? ' ' : c;
  }
  return result + "'";
}

std::string summary_block(const std::vector<const SortedCase*>& cases) {
  const auto is_timeout = [](const SortedCase* each) { return each->status == status::kTimeout; };
  const auto category = [&](const char* label, Standing standing, bool timeouts = false) {
    std::vector<std::string> pairs;
    for (const SortedCase* each : cases) {
      if (each->standing != standing) continue;
      if (standing == Standing::kRealFailure && is_timeout(each) != timeouts) continue;
      const std::string_view status = standing == Standing::kNotRun ? "N/A" : std::string_view(each->status);
      pairs.push_back(fmt::format("[{}, {}]", python_string(each->key.model), python_string(status)));
    }
    return fmt::format("{} models: {} , [{}]\n", label, pairs.size(), fmt::join(pairs, ", "));
  };
  const CaseKey& key = cases.front()->key;
  const auto passed = std::ranges::count(cases, Standing::kPassed, &SortedCase::standing);
  return fmt::format("============ Summary for {} {} {} accuracy ============\n",
                     upstream_suite_name(key.suite), key.dtype, key.mode) +
         fmt::format("Total models: {}\nPassed models: {}\n", cases.size(), passed) +
         category("Real failed", Standing::kRealFailure) +
         category("Expected failed", Standing::kExpectedFailure) +
         category("Warning timeout", Standing::kRealFailure, true) + category("New", Standing::kNew) +
         category("Failed to passed", Standing::kNewlyPassing) +
         category("Skipped check", Standing::kSkipped) + category("Not run/in", Standing::kNotRun) +
         fmt::format("Pass rate: {:.2f}%\n",
                     100.0 * static_cast<double>(passed) / static_cast<double>(cases.size()));
}

struct StandingWording {
  Standing standing;
  const char* label;
  bool listed;
};
constexpr std::array<StandingWording, 7> kStandingWordings{{
    {Standing::kPassed, "passed", false},
    {Standing::kRealFailure, "real failures", true},
    {Standing::kNotRun, "not run", true},
    {Standing::kExpectedFailure, "expected failures", true},
    {Standing::kNewlyPassing, "newly passing", true},
    {Standing::kNew, "new", true},
    {Standing::kSkipped, "skipped", false},
}};

constexpr std::size_t kMostCasesListed = 50;

}  // namespace

std::string upstream_summary(const Gate& gate) {
  std::map<std::tuple<std::string, std::string, std::string, std::string>, std::size_t> positions;
  std::vector<std::vector<const SortedCase*>> scenarios;
  for (const SortedCase& each : gate.cases) {
    const CaseKey& key = each.key;
    const auto [entry, is_new] =
        positions.try_emplace({key.suite, key.dtype, key.mode, key.device}, scenarios.size());
    if (is_new) scenarios.emplace_back();
    scenarios[entry->second].push_back(&each);
  }
  std::string text;
  for (const auto& cases : scenarios) text += summary_block(cases);
  return text;
}

std::string gate_summary(const Gate& gate) {
  std::vector<std::string> counts;
  std::string lists;
  for (const StandingWording& wording : kStandingWordings) {
    const std::size_t count = gate.count(wording.standing);
    if (count == 0) continue;
    counts.push_back(fmt::format("{}: {}", wording.label, count));
    if (!wording.listed) continue;
    lists += fmt::format("  {}:\n", wording.label);
    std::size_t shown = 0;
    for (const SortedCase& each : gate.cases) {
      if (each.standing != wording.standing || ++shown > kMostCasesListed) continue;
      lists += fmt::format("    {}  {}", case_label(each.key), each.status);
      if (!each.expected.empty() && each.expected != each.status)
        lists += fmt::format(" (expected {})", each.expected);
      lists += each.issue.empty() ? "\n" : fmt::format("  {}\n", each.issue);
    }
    if (count > kMostCasesListed) lists += fmt::format("    and {} more\n", count - kMostCasesListed);
  }
  return fmt::format("Expectations {} ({})\n{}", gate.passes() ? "met" : "NOT met", fmt::join(counts, ", "),
                     lists);
}

}  // namespace assay
