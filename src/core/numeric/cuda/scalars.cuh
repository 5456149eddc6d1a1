// The vocabulary of formulas-inl.h as CUDA scalars, under the names that Highway gives it on the CPU.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/numeric/terms.h"

#define ASSAY_FORMULA __device__ __forceinline__

namespace assay::numeric::cuda {

using Real = double;
using Mask = bool;
using Word = std::uint32_t;

ASSAY_FORMULA Real splat(double x) { return x; }
ASSAY_FORMULA Word splat_word(std::uint32_t x) { return x; }
ASSAY_FORMULA bool all_of(Mask mask) { return mask; }
ASSAY_FORMULA Real inverse_root(Real x) { return rsqrt(x); }

inline constexpr int kExponentField = 0x7ff00000;
ASSAY_FORMULA Real power_of_two_below(Real x) {
  return __hiloint2double(__double2hiint(x) & kExponentField, 0);
}
ASSAY_FORMULA Real scale_to_small(Real x) { return __hiloint2double(~__double2hiint(x) & kExponentField, 0); }

ASSAY_FORMULA Real Abs(Real x) { return fabs(x); }
ASSAY_FORMULA Real Min(Real a, Real b) { return a < b ? a : b; }
ASSAY_FORMULA Real Max(Real a, Real b) { return a > b ? a : b; }
ASSAY_FORMULA Real MulAdd(Real a, Real b, Real c) { return fma(a, b, c); }
ASSAY_FORMULA Real CopySign(Real magnitude, Real sign) { return copysign(magnitude, sign); }
ASSAY_FORMULA Real IfThenElse(Mask mask, Real yes, Real no) { return mask ? yes : no; }
ASSAY_FORMULA Real IfThenElseZero(Mask mask, Real yes) { return mask ? yes : 0; }
ASSAY_FORMULA Mask IsNaN(Real x) { return isnan(x); }
ASSAY_FORMULA Mask Not(Mask a) { return !a; }
ASSAY_FORMULA Mask And(Mask a, Mask b) { return a && b; }
ASSAY_FORMULA Mask Or(Mask a, Mask b) { return a || b; }
ASSAY_FORMULA Mask AndNot(Mask negated, Mask b) { return !negated && b; }

template <int kBits>
ASSAY_FORMULA Word ShiftRight(Word x) {
  return x >> kBits;
}

#include "core/numeric/formulas-inl.h"

}  // namespace assay::numeric::cuda
