// The sizes at which kernels change path.
#pragma once

#include <cstdint>

#include "core/variation/dice.h"

namespace assay::variation {

// At, just below or just above the width of a vector, a warp or a block, or long enough for a reduction to be
// split. It is at most `most`, which must be positive.
std::int64_t draw_extent(std::int64_t most, Dice& dice);

}  // namespace assay::variation
