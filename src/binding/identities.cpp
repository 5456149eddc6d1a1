// Residuals and derivatives.
#include "core/judge/identities.h"

#include "binding/allowance.h"
#include "binding/topics.h"

namespace assay::binding {

void bind_identities(nanobind::module_& module) {
  module.def("residual_allowance", [](int dtype, double order) {
    return Allowance{judge::residual_envelope(static_cast<numeric::DType>(dtype), order)};
  });
  module.def("jacobi_allowance", [](int dtype, double order) {
    return Allowance{judge::jacobi_envelope(static_cast<numeric::DType>(dtype), order)};
  });
  module.def("by_jacobi_sweeps", &judge::by_jacobi_sweeps);
  module.def("derivative_allowance", [](double terms, double values) {
    return Allowance{judge::derivative_envelope(terms, values)};
  });
  module.attr("DERIVATIVE_JITTER") = judge::kDerivativeJitter;
  module.attr("DERIVATIVE_STEP") = judge::kDerivativeStep;
  module.attr("DERIVATIVE_ROUGHNESS") = judge::kDerivativeRoughness;
}

}  // namespace assay::binding
