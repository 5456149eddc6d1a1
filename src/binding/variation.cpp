// The generator of sizes, layouts and values.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "binding/fields.h"
#include "binding/topics.h"
#include "core/variation/calls.h"

namespace assay::binding {

void bind_variation(nanobind::module_& module) {
  namespace nb = nanobind;
  using namespace variation;
  nb::enum_<Arrangement>(module, "Arrangement")
      .value("CONTIGUOUS", Arrangement::kContiguous)
      .value("PERMUTED", Arrangement::kPermuted)
      .value("CHANNELS_LAST", Arrangement::kChannelsLast)
      .value("GAPPED", Arrangement::kGapped)
      .value("EXPANDED", Arrangement::kExpanded)
      .value("MISALIGNED", Arrangement::kMisaligned);
  nb::enum_<Filling>(module, "Filling")
      .value("ORDINARY", Filling::kOrdinary)
      .value("TINY", Filling::kTiny)
      .value("HUGE", Filling::kHuge)
      .value("TIED", Filling::kTied)
      .value("ONE_SIGN", Filling::kOneSign)
      .value("CLUSTERED", Filling::kClustered)
      .value("NON_FINITE", Filling::kNonFinite);
  nb::enum_<Destination>(module, "Destination")
      .value("FRESH", Destination::kFresh)
      .value("IN_PLACE", Destination::kInPlace)
      .value("OUT", Destination::kOut);
  ASSAY_BIND_STRUCT(module, Domain, low, high, excludes_zero, is_whole, stays_finite, lowest, largest,
                    smallest_normal);
  nb::class_<Operand>(module, "CallOperand")
      .def(nb::init<Extents, std::optional<Domain>, bool, bool, bool, bool>(), nb::arg("shape"),
           nb::arg("domain").none(), nb::arg("is_index"), nb::arg("repeats") = false,
           nb::arg("is_written") = false, nb::arg("is_count") = false);
  nb::class_<CallForm>(module, "CallForm")
      .def(nb::init<std::vector<Operand>, std::vector<Destination>, bool, bool>());
  nb::class_<SampleId>(module, "SampleId").def(nb::init<std::uint64_t, std::uint64_t, int>());
  ASSAY_BIND_READ_ONLY(module, Placement, arrangement, shape, strides, offset, storage);
  ASSAY_BIND_READ_ONLY(module, VariedOperand, placement, filling, seed, index_bound);
  ASSAY_BIND_READ_ONLY(module, VariedCall, operands, destination, out_arrangement, gradient_arrangement,
                       extent, earlier);

  module.attr("VARIATION_ATTEMPTS") = kAttempts;
  module.def("form_of_sample", &form_of_sample);
  module.def("vary", &vary, nb::arg("form"), nb::arg("sample"), nb::arg("growth") = nb::none());
  module.def("trial_growths", [] { return kTrialGrowths; });
  module.def("may_be_too_large", &may_be_too_large);
  module.def("is_too_large", &is_too_large);
  module.def("place_with_guard_bands", [](const Extents& shape, Arrangement arrangement, std::uint64_t seed) {
    Dice dice{seed};
    return with_guard_bands(place(shape, arrangement, dice));
  });
  // As the bytes of doubles.
  module.def("draw_values",
             [](const Domain& domain, Filling filling, std::int64_t count, std::uint64_t seed) {
               Dice dice{seed};
               const std::vector<double> values = draw_values(domain, filling, count, dice);
               return nb::bytearray(values.data(), values.size() * sizeof(double));
             });
}

}  // namespace assay::binding
