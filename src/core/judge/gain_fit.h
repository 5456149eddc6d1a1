// Which of a fused kernel's ops is at fault: the one on which a small gain would best explain the error.
#pragma once

#include <cstddef>

namespace assay::judge {

// Small enough for its effect to be linear, and far above the rounding of fp64.
inline constexpr double kTrialGain = 1 + 0x1p-10;
// The fit of an op on which no gain was tried.
inline constexpr double kNotFitted = -1;

// Each op costs an fp64 run of the kernel, and later occurrences mostly repeat the first few.
bool is_worth_fitting(std::size_t ops, std::size_t earlier_occurrences);

// The share of the error that the gain's effect explains, from their dot products; 0 if either is nothing.
double explained_share(double effect_by_error, double effect_squared, double error_squared);

}  // namespace assay::judge
