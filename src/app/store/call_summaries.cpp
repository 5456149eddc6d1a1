#include "app/store/call_summaries.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string_view>
#include <tuple>

namespace assay {
namespace {

char profile_letter(const Call& call) {
  constexpr double kHighestLevel = 'z' - 'a';
  const double level = call.score > 0 ? std::round(std::log2(call.score)) + kProfileLevelOfOne : 0;
  const char base = call.outcome == Outcome::kSound ? 'a' : 'A';
  return static_cast<char>(base + static_cast<int>(std::clamp(level, 0.0, kHighestLevel)));
}

std::string profile_levels(std::vector<const Call*>& calls) {
  std::ranges::stable_sort(calls, {}, &Call::position);
  const std::size_t length = std::min<std::size_t>(calls.size(), kProfileLength);
  std::string levels;
  for (std::size_t i = 0; i < length; ++i) {
    const std::size_t first = i * calls.size() / length;
    const auto stretch = std::span(calls).subspan(first, (i + 1) * calls.size() / length - first);
    levels += profile_letter(**std::ranges::max_element(
        stretch, {}, [](const Call* call) { return std::tuple(call->outcome, call->score); }));
  }
  return levels;
}

}  // namespace

std::vector<OpPeak> op_peaks_of(std::span<const Call> calls) {
  std::map<std::pair<std::string_view, std::string_view>, double> highest;
  for (const Call& call : calls) {
    if (call.outcome != Outcome::kSound || call.ops.empty()) continue;
    double& score = highest[{call.check, call.ops.front()}];
    score = std::max(score, call.score);
  }
  std::vector<OpPeak> peaks;
  peaks.reserve(highest.size());
  for (const auto& [name, score] : highest) {
    peaks.push_back({std::string(name.first), std::string(name.second), score});
  }
  return peaks;
}

std::vector<ScoreProfile> profiles_of(std::span<const Call> calls) {
  std::map<std::string, std::vector<const Call*>> by_check;
  for (const Call& call : calls) by_check[call.check].push_back(&call);
  std::vector<ScoreProfile> profiles;
  profiles.reserve(by_check.size());
  for (auto& [check, along] : by_check) profiles.push_back({check, profile_levels(along)});
  return profiles;
}

}  // namespace assay
