// The ways in which a tensor of one shape can lie in memory.
#pragma once

#include <cstdint>
#include <vector>

#include "core/variation/dice.h"

namespace assay::variation {

using Extents = std::vector<std::int64_t>;

enum class Arrangement { kContiguous, kPermuted, kChannelsLast, kGapped, kExpanded, kMisaligned };

// On each side of a tensor that is written to. As a multiple of the widest vector, it keeps the alignment.
inline constexpr std::int64_t kGuardElements = 64;

// All in elements.
struct Placement {
  Arrangement arrangement = Arrangement::kContiguous;
  Extents shape;
  Extents strides;
  std::int64_t offset = 0;
  std::int64_t storage = 0;
};

std::int64_t element_count(const Extents& shape);

// An arrangement that the shape does not allow gives a contiguous tensor.
Placement place(const Extents& shape, Arrangement arrangement, Dice& dice);
Placement with_guard_bands(Placement placement);

// An expanded tensor repeats its values, and cannot be written to.
Arrangement draw_arrangement(bool may_expand, Dice& dice);

}  // namespace assay::variation
