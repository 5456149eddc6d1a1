#include "app/text/nearest.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <limits>

#include "app/text/strings.h"

namespace assay::text {
namespace {

constexpr std::size_t kLongestNameCompared = 200;
constexpr std::size_t kMostNamesListed = 8;

bool same_letter(char a, char b) {
  return std::tolower(static_cast<unsigned char>(a)) == std::tolower(static_cast<unsigned char>(b));
}

// The likeliest slips, leaving a letter out and swapping two, cost less than other edits. So "bf16" is
// nearest to "bfloat16", and "resnet81" to "resnet18".
std::size_t edit_cost(std::string_view typed, std::string_view name) {
  constexpr std::size_t kSwap = 1;
  constexpr std::size_t kLeftOut = 1;
  constexpr std::size_t kOther = 2;
  const std::size_t width = name.size() + 1;
  std::vector<std::size_t> costs((typed.size() + 1) * width);
  const auto cost = [&](std::size_t t, std::size_t n) -> std::size_t& { return costs[t * width + n]; };
  for (std::size_t n = 0; n < width; ++n) cost(0, n) = n * kLeftOut;
  for (std::size_t t = 1; t <= typed.size(); ++t) {
    cost(t, 0) = t * kOther;
    for (std::size_t n = 1; n < width; ++n) {
      const std::size_t replaced = cost(t - 1, n - 1) + (same_letter(typed[t - 1], name[n - 1]) ? 0 : kOther);
      cost(t, n) = std::min({replaced, cost(t - 1, n) + kOther, cost(t, n - 1) + kLeftOut});
      if (t > 1 && n > 1 && same_letter(typed[t - 1], name[n - 2]) &&
          same_letter(typed[t - 2], name[n - 1])) {
        cost(t, n) = std::min(cost(t, n), cost(t - 2, n - 2) + kSwap);
      }
    }
  }
  return costs.back();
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
  auto message = fmt::format("unknown {} '{}'", kind, excerpt(typed));
  if (valid.empty()) return message;
  message += fmt::format("; did you mean '{}'?", nearest(typed, valid));
  if (valid.size() > 1 && valid.size() <= kMostNamesListed) {
    message += fmt::format(" (valid: {})", fmt::join(valid, ", "));
  }
  return message;
}

}  // namespace assay::text
