// Envelopes for checks that compare the two sides of an identity, and not a result with its reference.
#pragma once

#include "core/judge/trial.h"

namespace assay::judge {

// For an entry of a factorisation's residual, relative to the norm of a matrix of this order.
numeric::Envelope residual_envelope(numeric::DType dtype, double order);
// The same for Jacobi's method, a weaker algorithm: each of its sweeps rotates every column `order` times.
numeric::Envelope jacobi_envelope(numeric::DType dtype, double order);
// For a wrong result that fits that envelope.
Verdict by_jacobi_sweeps(Verdict verdict);

// A derivative is taken at a point moved by up to this share of each value, which leaves no ties and no
// kinks.
inline constexpr double kDerivativeJitter = 0x1p-12;
// The step of its differences, as a share of each value.
inline constexpr double kDerivativeStep = 0x1p-22;
// Where differences disagree with each other by more than this share of their size, the op is not smooth.
inline constexpr double kDerivativeRoughness = 0x1p-10;

// For a gradient's product with a direction. `terms` and `values` are the norms of that sum's terms, and of
// the op's results.
numeric::Envelope derivative_envelope(double terms, double values);

}  // namespace assay::judge
