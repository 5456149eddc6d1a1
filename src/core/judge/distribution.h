// Whether a sample of draws fits its distribution. docs/references.md derives the false-alarm rate.
#pragma once

#include <cstdint>
#include <span>

#include "core/judge/trial.h"
#include "core/numeric/chances.h"

namespace assay::judge {

// Bounds the chance that any sample of one audit is called wrong, if its draws are sound. A case is audited
// twice at most, which keeps it below one in a million.
inline constexpr double kFalseAlarmRate = 4e-7;
inline constexpr std::int64_t kEnoughDraws = 1 << 16;
// A larger call is tested on as many draws as it makes, so that what is plain in its result is plain here.
inline constexpr std::int64_t kMostDraws = 1 << 19;

// How far a sound draw may lie from an ideal one.
struct Resolution {
  double relative = 0;  // to its magnitude and that of its distribution's centre
  double absolute = 0;
  double whole = 0;   // the dtype holds every whole number below this
  double chance = 0;  // on any cumulative chance
};

// For a kernel that works in this dtype, and adds up `terms` chances.
Resolution resolution_of(numeric::DType dtype, double terms);

// A draw's place is the chance of a smaller one, so the places of sound draws are uniform and independent.
// Each is known only to lie in its stretch; NaN stands for anywhere. `lags` are the distances at which draws
// are compared with each other, and may be chosen by looking at them. `number` counts an audit's samples
// from 1.
Verdict distribution_verdict(numeric::Stretches places, std::span<const std::int64_t> lags,
                             std::int64_t number);

// For independent picks among categories, of which `reached` different ones came up. On average `due` would.
Verdict reach_verdict(double reached, double due, double categories, double picks, std::int64_t number);

}  // namespace assay::judge
