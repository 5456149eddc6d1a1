#include "core/numeric/chances.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <tuple>
#include <utility>
#include <vector>

namespace assay::numeric {
namespace {

// Sums are made anew and never subtracted from, so that small weights outlive the removal of large ones.
class WeightTree {
 public:
  explicit WeightTree(std::span<const double> weights)
      : leaves_(std::bit_ceil(weights.size())), sums_(2 * leaves_) {
    std::ranges::copy(weights, &sums_[leaves_]);
    for (std::size_t node = leaves_ - 1; node > 0; --node) add_up(node);
  }

  double total() const { return sums_[1]; }
  double at(std::size_t leaf) const { return sums_[leaves_ + leaf]; }

  double before(std::size_t leaf) const {
    double sum = 0;
    for (std::size_t node = leaves_ + leaf; node > 1; node /= 2) sum += node % 2 == 1 ? sums_[node - 1] : 0;
    return sum;
  }

  void remove(std::size_t leaf) {
    sums_[leaves_ + leaf] = 0;
    for (std::size_t node = (leaves_ + leaf) / 2; node > 0; node /= 2) add_up(node);
  }

 private:
  void add_up(std::size_t node) { sums_[node] = sums_[2 * node] + sums_[2 * node + 1]; }

  std::size_t leaves_;
  std::vector<double> sums_;
};

// The chance of at most `wins`, which lies below the mean so that the terms shrink.
double lower_binomial_tail(double wins, double trials, double chance) {
  constexpr double kNegligible = 0x1p-40;
  double term = std::exp(std::lgamma(trials + 1) - std::lgamma(wins + 1) - std::lgamma(trials - wins + 1) +
                         wins * std::log(chance) + (trials - wins) * std::log1p(-chance));
  double sum = term;
  for (double k = wins; k > 0 && term > kNegligible; --k) {
    term *= k * (1 - chance) / ((trials - k + 1) * chance);
    sum += term;
  }
  return sum;
}

std::pair<double, double> binomial_bounds(double wins, double trials, double chance) {
  constexpr double kWidestSummed = 100;     // deviations; beyond it the sum is slow, and nearly normal
  constexpr double kBerryEsseen = 0.4748;   // bounds the error of that normal curve, times the deviation
  constexpr double kLgammaError = 0x1p-46;  // for each trial
  if (std::isnan(wins + trials + chance)) return {0, 1};
  if (wins < 0) return {0, 0};
  if (wins >= trials || chance <= 0) return {1, 1};
  if (chance >= 1) return {0, 0};
  const double mean = trials * chance;
  const double deviation = std::sqrt(mean * (1 - chance));
  if (deviation > kWidestSummed) {
    const double normal = std::erfc((mean - wins - 0.5) / (deviation * std::sqrt(2.0))) / 2;
    return {normal - kBerryEsseen / deviation, normal + kBerryEsseen / deviation};
  }
  const double sum = wins < mean ? lower_binomial_tail(wins, trials, chance)
                                 : 1 - lower_binomial_tail(trials - wins - 1, trials, 1 - chance);
  return {sum - kLgammaError * trials, sum + kLgammaError * trials};
}

}  // namespace

void place_picks(std::span<const double> weights, std::span<const double> picks, std::size_t rows,
                 bool replaces, Stretches places) {
  if (rows == 0 || weights.size() % rows != 0 || picks.size() % rows != 0 ||
      places.low.size() != picks.size() || places.high.size() != picks.size()) {
    throw std::invalid_argument("weights and picks must fill their rows, and each pick have a place");
  }
  const std::size_t categories = weights.size() / rows;
  const std::size_t each = picks.size() / rows;
  for (std::size_t row = 0; row < rows; ++row) {
    WeightTree tree(weights.subspan(row * categories, categories));
    for (std::size_t i = row * each; i < (row + 1) * each; ++i) {
      places.low[i] = 0;
      places.high[i] = 1;
      if (!(picks[i] >= 0 && picks[i] < static_cast<double>(categories) && tree.total() > 0)) continue;
      const auto pick = static_cast<std::size_t>(picks[i]);
      places.low[i] = tree.before(pick) / tree.total();
      places.high[i] = places.low[i] + tree.at(pick) / tree.total();
      if (!replaces) tree.remove(pick);
    }
  }
}

void bound_binomial(std::span<const double> wins, std::span<const double> trials,
                    std::span<const double> chances, Stretches bounds) {
  for (const std::size_t size : {trials.size(), chances.size(), bounds.low.size(), bounds.high.size()}) {
    if (size != wins.size()) throw std::invalid_argument("the vectors of one call must have one length");
  }
  for (std::size_t i = 0; i < wins.size(); ++i) {
    std::tie(bounds.low[i], bounds.high[i]) = binomial_bounds(wins[i], trials[i], chances[i]);
  }
}

}  // namespace assay::numeric
