#include "core/judge/identities.h"

#include <cmath>

#include "core/judge/error_model.h"

namespace assay::judge {

numeric::Envelope residual_envelope(numeric::DType dtype, double order) {
  // In units of the dtype's roundoff. A stable algorithm's backward error grows at most with the order.
  constexpr double kLeastUnits = 8;
  constexpr double kUnitsPerOrder = 0.25;
  numeric::Envelope envelope = own_envelope({}, numeric::DType::kFloat64, {});
  const double unit = std::ldexp(1.0, -numeric::format_of(dtype).precision);
  envelope.absolute = (kLeastUnits + kUnitsPerOrder * order) * unit;
  return envelope;
}

numeric::Envelope jacobi_envelope(numeric::DType dtype, double order) {
  constexpr double kSweeps = 8;
  numeric::Envelope envelope = residual_envelope(dtype, order);
  envelope.absolute *= kSweeps;
  return envelope;
}

Verdict by_jacobi_sweeps(Verdict verdict) {
  verdict.outcome = Outcome::kImprecise;
  verdict.reason = "explained by the repeated sweeps of Jacobi's method";
  return verdict;
}

numeric::Envelope derivative_envelope(double terms, double values) {
  constexpr double kOfTerms = 0x1p-20;  // some float64 kernels hold float32 constants
  constexpr double kOfValues = 0x1p-52 / kDerivativeStep;
  numeric::Envelope envelope = own_envelope({}, numeric::DType::kFloat64, {});
  envelope.absolute = kOfTerms * terms + kOfValues * values;
  return envelope;
}

}  // namespace assay::judge
