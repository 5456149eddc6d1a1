#include "app/diff/line_up.h"

#include <algorithm>
#include <limits>
#include <map>
#include <string>
#include <unordered_map>

#include "app/formats/scenario.h"
#include "app/text/strings.h"

namespace assay {
namespace {

constexpr std::size_t kNoRow = std::numeric_limits<std::size_t>::max();

bool could_be_same_scenario(const CaseKey& a, const CaseKey& b, bool exactly) {
  const auto agree = [&](const std::string& x, const std::string& y) {
    return x == y || (!exactly && (x == kUnknown || y == kUnknown));
  };
  return agree(a.suite, b.suite) && agree(a.dtype, b.dtype) && agree(a.mode, b.mode);
}

}  // namespace

std::vector<std::size_t> line_up(std::vector<CaseKey>& rows, const std::vector<CaseResult>& cases) {
  std::vector<std::size_t> positions(cases.size(), kNoRow);
  std::map<CaseKey, std::size_t> free_rows;
  for (std::size_t row = 0; row < rows.size(); ++row) free_rows.emplace(rows[row], row);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (const auto node = free_rows.extract(cases[i].key)) positions[i] = node.mapped();
  }

  std::unordered_map<std::string, std::vector<std::size_t>> by_model;
  for (const auto& [key, row] : free_rows) by_model[lowercase(key.model)].push_back(row);
  for (const bool exactly : {true, false}) {
    for (std::size_t i = 0; i < cases.size(); ++i) {
      if (positions[i] != kNoRow) continue;
      auto& candidates = by_model[lowercase(cases[i].key.model)];
      const auto match = std::ranges::find_if(candidates, [&](std::size_t row) {
        return could_be_same_scenario(rows[row], cases[i].key, exactly);
      });
      if (match == candidates.end()) continue;
      positions[i] = *match;
      candidates.erase(match);
    }
  }

  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (positions[i] != kNoRow) continue;
    positions[i] = rows.size();
    rows.push_back(cases[i].key);
  }
  return positions;
}

}  // namespace assay
