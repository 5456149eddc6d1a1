// Planning the kernel checks and naming culprits.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "binding/dlpack.h"
#include "binding/topics.h"
#include "core/judge/divergence.h"
#include "core/judge/error_map.h"
#include "core/judge/gain_fit.h"
#include "core/judge/kernel_plan.h"

namespace assay::binding {
namespace {

namespace nb = nanobind;
using Numbers = std::vector<int>;

void bind_kernel_plan(nb::module_& module) {
  using judge::KernelCheck;
  nb::class_<judge::PlanNode>(module, "PlanNode")
      .def(nb::init<Numbers, bool, bool, int>(), nb::arg("reads"), nb::arg("given"), nb::arg("recomputable"),
           nb::arg("shown"));
  nb::class_<judge::Step>(module, "PlanStep")
      .def(nb::init<int, int, Numbers, Numbers, bool, Numbers>(), nb::arg("launch"), nb::arg("probe"),
           nb::arg("observes"), nb::arg("feeds"), nb::arg("escapes"), nb::arg("loads"));
  nb::class_<KernelCheck>(module, "KernelCheck")
      .def_ro("step", &KernelCheck::step)
      .def_ro("inputs", &KernelCheck::inputs)
      .def_ro("nodes", &KernelCheck::nodes)
      .def_ro("launches", &KernelCheck::launches)
      .def_ro("releases", &KernelCheck::releases);
  nb::class_<judge::KernelPlan>(module, "KernelPlan")
      .def_ro("checks", &judge::KernelPlan::checks)
      .def_ro("unreachable", &judge::KernelPlan::unreachable);
  module.def("plan_kernel_checks", &judge::plan_kernel_checks);
}

void bind_divergence(nb::module_& module) {
  nb::class_<judge::TracedValue>(module, "TracedValue")
      .def(nb::init<std::string, Numbers, std::int64_t, double, double>());
  nb::class_<judge::Trace>(module, "Trace")
      .def(nb::init<std::vector<judge::TracedValue>, Numbers, std::vector<std::string>>());
  nb::class_<judge::Culprit>(module, "Culprit")
      .def_ro("op", &judge::Culprit::op)
      .def_ro("after", &judge::Culprit::after)
      .def_ro("value", &judge::Culprit::value);
  module.def("find_divergence", &judge::find_divergence);
}

}  // namespace

void bind_blame(nb::module_& module) {
  bind_kernel_plan(module);
  bind_divergence(module);
  module.def("map_errors", [](nb::handle scores, nb::handle observed, nb::handle exact) {
    return judge::map_errors(borrow(scores), borrow(observed), borrow(exact));
  });
  module.attr("TRIAL_GAIN") = judge::kTrialGain;
  module.attr("NOT_FITTED") = judge::kNotFitted;
  module.def("is_worth_fitting", &judge::is_worth_fitting);
  module.def("explained_share", &judge::explained_share);
}

}  // namespace assay::binding
