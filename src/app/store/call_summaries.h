// Small summaries of a case's calls. The store keeps them ready, so that a report on thousands of cases
// need not read millions of calls.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/results/case_result.h"

namespace assay {

// The highest score of one op among a case's sound calls. A kernel counts for its first op.
struct OpPeak {
  std::string check;
  std::string op;
  double score = 0;

  bool operator==(const OpPeak&) const = default;
};

// Score along the network for one check, one letter for each stretch of calls: the worst of the stretch.
// 'a' + n is a sound call and 'A' + n one that is not, with a score of about 2^(n - kProfileLevelOfOne).
struct ScoreProfile {
  std::string check;
  std::string levels;

  bool operator==(const ScoreProfile&) const = default;
};
inline constexpr int kProfileLevelOfOne = 5;
inline constexpr int kProfileLength = 96;

// Sorted by check, then op.
std::vector<OpPeak> op_peaks_of(std::span<const Call> calls);
std::vector<ScoreProfile> profiles_of(std::span<const Call> calls);

}  // namespace assay
