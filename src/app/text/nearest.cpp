#include "app/text/nearest.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <numeric>
#include <utility>

namespace assay::text {
namespace {

constexpr std::size_t kLongestNameCompared = 200;
constexpr std::size_t kMostNamesListed = 8;

bool same_letter(char a, char b) {
  return std::tolower(static_cast<unsigned char>(a)) == std::tolower(static_cast<unsigned char>(b));
}

// Leaving a letter out costs half of any other edit, so that "bf16" is nearest to "bfloat16" and "train" to
// "training".
std::size_t edit_cost(std::string_view typed, std::string_view name) {
  std::vector<std::size_t> row(name.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : typed) {
    std::size_t diagonal = std::exchange(row[0], row[0] + 2);
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (same_letter(letter, name[i - 1]) ? 0 : 2);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 2, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string nearest(std::string_view typed, const std::vector<std::string>& candidates) {
  std::string best;
  std::size_t lowest = std::numeric_limits<std::size_t>::max();
  for (const auto& candidate : candidates) {
    if (const auto cost = edit_cost(typed.substr(0, kLongestNameCompared), candidate); cost < lowest) {
      lowest = cost;
      best = candidate;
    }
  }
  return best;
}

std::string unknown_name(std::string_view kind, std::string_view typed,
                         const std::vector<std::string>& valid) {
  auto message = fmt::format("unknown {} '{}'", kind, typed);
  if (valid.empty()) return message;
  message += fmt::format("; did you mean '{}'?", nearest(typed, valid));
  if (valid.size() > 1 && valid.size() <= kMostNamesListed) {
    message += fmt::format(" (valid: {})", fmt::join(valid, ", "));
  }
  return message;
}

}  // namespace assay::text
