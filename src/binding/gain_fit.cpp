// Telling the ops of a fused kernel apart.
#include "core/judge/gain_fit.h"

#include "binding/topics.h"

namespace assay::binding {

void bind_gain_fit(nanobind::module_& module) {
  module.attr("TRIAL_GAIN") = judge::kTrialGain;
  module.attr("NOT_FITTED") = judge::kNotFitted;
  module.def("is_worth_fitting", &judge::is_worth_fitting);
  module.def("explained_share", &judge::explained_share);
}

}  // namespace assay::binding
