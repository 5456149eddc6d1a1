#include "core/judge/gates.h"

#include <algorithm>
#include <cmath>

#include "core/results/finding.h"

namespace assay::judge {

double rms_of(const numeric::Sums& sums) { return std::sqrt(sums.squares / std::max(sums.judged, 1.0)); }

double bias_of(const numeric::Sums& sums) {
  return std::max(std::abs(sums.gain), std::abs(sums.offset)) / std::max(sums.nonzero, 1.0);
}

Limits limits_of(const Gates& gates, double judged, double nonzero) {
  // The RMS of a few elements is nearly their worst, so its limit slides from one gate to the other.
  const double few = 1 / std::sqrt(std::max(judged, 1.0));
  const double by_chance = 2 * kBiasClip / std::sqrt(std::max(nonzero, 1.0));
  return {.rms = std::lerp(gates.rms, std::min(gates.worst, 4 * gates.rms), few),
          .worst = gates.worst,
          .bias = kBiasGate + by_chance + gates.lane_bias};
}

Reading read_gates(const numeric::Sums& sums, const Gates& gates) {
  if (sums.mismatches > 0) return {kMaxScore, "mismatch"};
  Reading reading;
  const auto consider = [&reading](double value, double limit, std::string_view gate) {
    const double score = std::isfinite(value) ? std::min(kRmsGate * value / limit, kMaxScore) : kMaxScore;
    if (score > reading.score) reading = {score, gate};
  };
  const Limits limits = limits_of(gates, sums.judged, sums.nonzero);
  consider(rms_of(sums), limits.rms, "rms");
  consider(sums.worst, limits.worst, "worst");
  if (gates.bias && !reading.outside()) consider(bias_of(sums), limits.bias, "bias");
  return reading;
}

}  // namespace assay::judge
