// The values that fill a tensor.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "core/variation/dice.h"

namespace assay::variation {

enum class Filling { kOrdinary, kTiny, kHuge, kTied, kOneSign, kClustered, kNonFinite };

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// What an operand may hold: values in [low, high), in a dtype with these limits.
struct Domain {
  double low = -kUnbounded;
  double high = kUnbounded;
  bool excludes_zero = false;
  bool is_whole = false;
  bool stays_finite = false;  // nothing says what the op must make of an infinity
  double lowest = std::numeric_limits<float>::lowest();
  double largest = std::numeric_limits<float>::max();
  double smallest_normal = std::numeric_limits<float>::min();
};

// Whether the domain has such values. If it has not, they are drawn as ordinary ones.
bool admits(const Domain& domain, Filling filling);

std::vector<double> draw_values(const Domain& domain, Filling filling, std::int64_t count, Dice& dice);

}  // namespace assay::variation
