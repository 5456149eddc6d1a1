#include "core/variation/values.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace assay::variation {
namespace {

constexpr double kOrdinaryReach = 9;
// Whole numbers pass through doubles, here and in some references, and sums of these stay exact there.
constexpr double kLargestWhole = 0x1p34;
// A mean far above the deviation, at which a variance taken from a sum of squares cancels.
constexpr double kClusterCentre = 1000;
constexpr double kClusterReach = 8;

struct Interval {
  double low;
  double high;
};

Interval ordinary_interval(const Domain& domain) {
  const double low = std::isinf(domain.low) ? std::min(0.0, domain.high) - kOrdinaryReach : domain.low;
  const double high = std::isinf(domain.high) ? std::max(0.0, low) + kOrdinaryReach : domain.high;
  return {std::max(low, domain.lowest), std::min(high, domain.largest + (domain.is_whole ? 1 : 0))};
}

// Scaling by a power of two is exact, so the values are the same on every machine.
Interval interval_for(const Domain& domain, Filling filling, Dice& dice) {
  const Interval ordinary = ordinary_interval(domain);
  const auto within = [&](double reach) {
    return Interval{std::max({-reach, domain.low, domain.lowest + 1}), std::min(reach, domain.high)};
  };
  // From where cancellation or an exponential goes wrong, to where a long sum of squares nearly overflows.
  const auto exponent_towards = [&](double limit) {
    const int furthest = std::abs(std::ilogb(limit)) / 2;
    return static_cast<int>(dice.pick(std::array{7, 12, std::max(7, furthest - 12)}));
  };
  switch (filling) {
    case Filling::kTiny:
      return within(std::ldexp(1.0, -exponent_towards(domain.smallest_normal)));
    case Filling::kHuge:
      return within(domain.is_whole ? std::min(domain.largest, kLargestWhole)
                                    : std::ldexp(1.0, exponent_towards(domain.largest)));
    case Filling::kOneSign:
      return {ordinary.high - (ordinary.high - ordinary.low) / 8, ordinary.high};
    case Filling::kClustered:
      return {kClusterCentre - kClusterReach, kClusterCentre + kClusterReach};
    default:
      return ordinary;
  }
}

}  // namespace

bool admits(const Domain& domain, Filling filling) {
  const bool is_unbounded = std::isinf(domain.low) && std::isinf(domain.high);
  switch (filling) {
    case Filling::kTiny:
      return !domain.is_whole && domain.low <= 0 && domain.high > 0;
    case Filling::kHuge:
      return is_unbounded && domain.largest > 1;
    case Filling::kOneSign:
      return !domain.is_whole;
    case Filling::kClustered:
      return is_unbounded && domain.largest > 2 * kClusterCentre;
    case Filling::kNonFinite:
      return is_unbounded && !domain.is_whole && !domain.stays_finite;
    default:
      return true;
  }
}

std::vector<double> draw_values(const Domain& domain, Filling filling, std::int64_t count, Dice& dice) {
  if (!admits(domain, filling)) filling = Filling::kOrdinary;
  const Interval interval = interval_for(domain, filling, dice);
  const auto allowed = [&](double value) {
    if (!domain.excludes_zero || std::abs(value) >= domain.smallest_normal) return value;
    if (domain.is_whole) return 1.0;
    return domain.stays_finite ? interval.high / 2 : domain.smallest_normal;  // by which to divide
  };
  const auto draw = [&] {
    const double value = interval.low + dice.fraction() * (interval.high - interval.low);
    return allowed(domain.is_whole ? std::floor(value) : value);
  };
  std::vector<double> values(count);
  if (filling == Filling::kTied) {
    // On halves where the domain has room, since rounding ties there.
    std::array<double, 4> few{draw(), draw(), draw(), draw()};
    if (interval.low < 0 && interval.high > 0) few[0] = allowed(dice.one_in(2) ? 0.0 : -0.0);
    for (double& value : few) {
      const double half = allowed(std::floor(2 * value) / 2);
      if (half > interval.low) value = half;
    }
    std::ranges::generate(values, [&] { return dice.pick(few); });
  } else {
    std::ranges::generate(values, draw);
  }
  if (filling == Filling::kNonFinite && count > 0) {
    // Only a few, so that most of a reduction's results still say something.
    constexpr std::array kSpecial{std::numeric_limits<double>::quiet_NaN(), kUnbounded, -kUnbounded};
    const std::int64_t first = dice.below(3);
    for (auto left = dice.pick(std::array{1, 2, 3, 3}); left > 0; --left) {
      const std::int64_t at = dice.one_in(3) ? count - 1 : dice.below(count);
      values[at] = kSpecial.at((first + left) % 3);
    }
  }
  return values;
}

}  // namespace assay::variation
