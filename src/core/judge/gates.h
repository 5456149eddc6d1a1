// The thresholds that turn one tensor's error statistics into a score.
#pragma once

#include <string_view>

#include "core/numeric/kernels.h"

namespace assay::judge {

// In standard deviations of the envelope.
inline constexpr double kRmsGate = 3;
inline constexpr double kWorstGate = 12;
inline constexpr double kBiasGate = 0.08;
inline constexpr double kBiasClip = 4;

struct Gates {
  double rms = kRmsGate;
  double worst = kWorstGate;
  // Bias is gated only where 16-bit rounding makes the envelope wide enough to hide a gain.
  bool bias = false;
  double lane_bias = 0;  // what sound arithmetic was seen to reach, when errors are correlated
};

struct Reading {
  // The gated statistics on one scale: the tensor is outside its envelope when this exceeds kRmsGate.
  double score = 0;
  std::string_view gate = "rms";  // the statistic that gave the score: rms, worst, bias or mismatch

  bool outside() const { return score > kRmsGate; }
};

// What the gates come to for a tensor with this many judged elements, of which `nonzero` count towards bias.
struct Limits {
  double rms = 0;
  double worst = 0;
  double bias = 0;
};
Limits limits_of(const Gates& gates, double judged, double nonzero);

double rms_of(const numeric::Sums& sums);
double bias_of(const numeric::Sums& sums);

Reading read_gates(const numeric::Sums& sums, const Gates& gates);

}  // namespace assay::judge
