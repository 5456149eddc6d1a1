// Cutting large computations into slabs, and growing small ones.
#include "binding/slabs.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "binding/fields.h"
#include "core/judge/error_map.h"
#include "core/numeric/terms.h"
#include "core/slabs/growth.h"

namespace assay::binding {
namespace {

void bind_slab_plans(nanobind::module_& module) {
  namespace nb = nanobind;
  using namespace slabs;
  using semantics::CallShapes;
  using semantics::Merge;
  nb::enum_<Merge>(module, "Merge")
      .value("NONE", Merge::kNone)
      .value("SUM", Merge::kSum)
      .value("MEAN", Merge::kMean)
      .value("LARGEST", Merge::kLargest)
      .value("SMALLEST", Merge::kSmallest);
  ASSAY_BIND_STRUCT(module, CallShapes, op, pointwise, names, settings);
  nb::class_<FlowCall>(module, "FlowCall").def(nb::init<CallShapes, std::vector<int>, std::vector<int>>());
  nb::class_<Flow>(module, "Flow")
      .def(nb::init<std::vector<Extents>, std::vector<FlowCall>, std::vector<int>>());
  ASSAY_BIND_READ_ONLY(module, Stretch, axis, start, length);
  ASSAY_BIND_READ_ONLY(module, SlabPlan, merges, slabs, largest)
      .def("stretch", &SlabPlan::stretch)
      .def("share", &SlabPlan::share);
  module.attr("HOST_SLAB_ELEMENTS") = kHostSlabElements;
  module.attr("DEVICE_SLAB_ELEMENTS") = kDeviceSlabElements;
  module.attr("SLABS_LEFT_WHOLE") = kSlabsLeftWhole;
  module.def("shape_arguments", [] { return semantics::kShapeArguments; });
  module.def("plan_slabs", &plan_slabs);
  module.def("holds_for_floor", &holds_for_floor);
  module.def("condemns_whole", &condemns_whole);
  module.def("floor_sample", [](std::int64_t size) {
    std::vector<std::int64_t> positions(std::min<std::int64_t>(size, numeric::kSampleSize));
    for (int i = 0; i < std::ssize(positions); ++i) positions[i] = numeric::sample_position(i, size);
    return positions;
  });
  module.def("map_of_whole", &judge::map_of_whole);
}

void bind_growth(nanobind::module_& module) {
  using namespace slabs;
  ASSAY_BIND_READ_ONLY(module, Grown, extent, shapes);
  module.def("index_limits", [] { return kIndexLimits; });
  module.def("trial_extents", [] { return kTrialExtents; });
  module.attr("FIRST_LARGE_SAMPLE") = kFirstLargeSample;
  module.attr("WIDE_EXTENT") = kWideExtent;
  module.attr("VALUE_PERIOD") = kValuePeriod;
  module.def("large_samples", &large_samples);
  module.def("growths_of", &growths_of);
  module.def("grow_past", &grow_past);
  module.def("bytes_to_audit", &bytes_to_audit);
}

}  // namespace

void bind_slabs(nanobind::module_& module) {
  bind_slab_plans(module);
  bind_growth(module);
}

}  // namespace assay::binding
