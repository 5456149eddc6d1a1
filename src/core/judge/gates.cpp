#include "core/judge/gates.h"

#include <algorithm>
#include <cmath>

#include "core/results/finding.h"

namespace assay::judge {

double rms_of(const numeric::Sums& sums) { return std::sqrt(sums.squares / std::max(sums.judged, 1.0)); }

double bias_of(const numeric::Sums& sums) {
  return std::max(std::abs(sums.gain), std::abs(sums.offset)) / std::max(sums.nonzero, 1.0);
}

Reading read_gates(const numeric::Sums& sums, const Gates& gates) {
  if (sums.mismatches > 0) return {kMaxScore, "mismatch"};
  Reading reading;
  const auto consider = [&reading](double value, double limit, std::string_view gate) {
    const double score = std::isfinite(value) ? std::min(kRmsGate * value / limit, kMaxScore) : kMaxScore;
    if (score > reading.score) reading = {score, gate};
  };
  // The RMS of a few elements is nearly their worst, so its limit slides from one gate to the other.
  const double few = 1 / std::sqrt(std::max(sums.judged, 1.0));
  consider(rms_of(sums), gates.rms + (std::min(gates.worst, 4 * gates.rms) - gates.rms) * few, "rms");
  consider(sums.worst, gates.worst, "worst");
  if (gates.bias && !reading.outside()) {
    const double by_chance = 2 * kBiasClip / std::sqrt(std::max(sums.nonzero, 1.0));
    consider(bias_of(sums), kBiasGate + by_chance + gates.lane_bias, "bias");
  }
  return reading;
}

}  // namespace assay::judge
