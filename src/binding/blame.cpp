// Planning the kernel checks, naming culprits and concluding a case. Results cross as JSON text.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "binding/dlpack.h"
#include "binding/topics.h"
#include "core/explain/explain.h"
#include "core/judge/conclusion.h"
#include "core/judge/divergence.h"
#include "core/judge/error_map.h"
#include "core/judge/kernel_plan.h"
#include "core/results/json.h"

namespace assay::judge {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Candidate, op, origin, module, source, fit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sighting, finding, candidates)
}  // namespace assay::judge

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
    return Json(judge::map_errors(borrow(scores), borrow(observed), borrow(exact))).dump();
  });
  module.def(
      "is_enough",
      [](std::int64_t judged, std::int64_t total) {
        return judge::is_enough({judged, total});
      },
      nb::arg("judged"), nb::arg("total"));
  module.def("conclude", [](const std::string& sightings, const std::string& draft) {
    auto result = Json::parse(draft).get<CaseResult>();
    judge::conclude(Json::parse(sightings).get<std::vector<judge::Sighting>>(), result);
    return Json(result).dump();
  });
  module.def("complete_request",
             [](const std::string& request) { return Json(Json::parse(request).get<CaseRequest>()).dump(); });
  module.def("explain",
             [](const std::string& result) { return explain(Json::parse(result).get<CaseResult>()); });
}

}  // namespace assay::binding
