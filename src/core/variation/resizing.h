// Gives one extent of a call a new size, in the operands that seem to share it.
#pragma once

#include <cstdint>
#include <vector>

#include "core/variation/calls.h"

namespace assay::variation {

inline constexpr std::int64_t kMostElements = std::int64_t{1} << 17;  // in one resized operand

// Gives the new extent, or -1 if nothing is resized. It is drawn up to `most`, and then cut to that `growth`.
std::int64_t resize(std::vector<Operand>& operands, bool may_guess, std::int64_t most, std::int64_t growth,
                    Dice dice);

}  // namespace assay::variation
