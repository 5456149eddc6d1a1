#include "core/repro/gate.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace assay::repro {
namespace {

// A statistic this far past its limit stays past it on another machine.
constexpr double kClearMargin = 2;
constexpr double kMostLooseness = 8;

double to_three_digits(double value) {
  const double scale = std::pow(10, 2 - std::floor(std::log10(value)));
  return std::round(value * scale) / scale;
}

}  // namespace

double Errors::z(std::size_t i) const {
  if (got[i] == expected[i] || (std::isnan(got[i]) && std::isnan(expected[i])) || std::isinf(rounding[i]))
    return 0;
  const double ratio = (got[i] - expected[i]) / rounding[i];
  return std::isnan(ratio) ? kMaxScore : std::clamp(ratio, -kMaxScore, kMaxScore);
}

std::size_t Errors::worst_element() const {
  std::size_t worst = 0;
  for (std::size_t i = 1; i < got.size(); ++i) {
    if (std::abs(z(i)) > std::abs(z(worst))) worst = i;
  }
  return worst;
}

double Errors::measure(Statistic statistic) const {
  if (got.empty()) return 0;
  if (statistic == Statistic::kWorst) return std::abs(z(worst_element()));
  double sum = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double error = z(i);
    const double sign = statistic == Statistic::kOffset || expected[i] > 0 ? 1 : expected[i] < 0 ? -1 : 0;
    sum += statistic == Statistic::kRms ? error * error
                                        : sign * std::clamp(error, -judge::kBiasClip, judge::kBiasClip);
  }
  const double mean = sum / static_cast<double>(got.size());
  return statistic == Statistic::kRms ? std::sqrt(mean) : std::abs(mean);
}

std::optional<Gate> choose_gate(const judge::Verdict& verdict, const Errors& errors) {
  const auto elements = static_cast<double>(errors.got.size());
  const judge::Limits limits = judge::limits_of(verdict.gates, elements, elements);
  const bool leans = verdict.gate == "bias";
  std::vector<Gate> gates{{Statistic::kWorst, limits.worst}, {Statistic::kRms, limits.rms}};
  if (leans) gates.insert(gates.end(), {{Statistic::kGain, limits.bias}, {Statistic::kOffset, limits.bias}});

  std::optional<Gate> best;
  double best_margin = 1;
  for (const Gate& gate : gates) {
    const double margin = errors.measure(gate.statistic) / gate.limit;
    if (!(margin > best_margin)) continue;
    // Unlike the judge, a script counts one correct rounding towards bias, so its limit moves towards the
    // fault.
    const double looseness = leans ? std::min(std::sqrt(margin), kMostLooseness) : 1;
    best = {gate.statistic, to_three_digits(gate.limit * looseness)};
    best_margin = margin;
    if (margin > kClearMargin) break;
  }
  return best;
}

std::int64_t tally_calls(std::int64_t events, std::int64_t elements) {
  constexpr std::int64_t kMostCalls = 1 << 14;
  constexpr std::int64_t kMostElements = 32 * kTallyDraws;
  const std::int64_t calls = std::min(kTallyDraws / std::max<std::int64_t>(events, 1),
                                      kMostElements / std::max<std::int64_t>(elements, 1));
  return std::clamp<std::int64_t>(calls, 2, kMostCalls);  // a kernel may fail to move its generator on
}

double tally_rounding(double variance, double doubt) {
  // A count is 2L/3 + sqrt(2L) deviations out with a chance of 2 exp(-L) at most. Here L is 21.
  return std::sqrt(variance + doubt) + 2 + doubt / kTallyGate.limit;
}

}  // namespace assay::repro
