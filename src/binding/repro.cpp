// The search for a reproducer.
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "binding/dlpack.h"
#include "binding/topics.h"
#include "core/repro/cutting.h"
#include "core/repro/effort.h"
#include "core/repro/gate.h"
#include "core/repro/shrinking.h"
#include "core/repro/views.h"

namespace assay::binding {
namespace {

namespace nb = nanobind;

void bind_cutting(nb::module_& module) {
  using Names = std::vector<std::string>;
  nb::class_<repro::GraphNode>(module, "GraphNode")
      .def(nb::init<Names, std::string, std::string, int, std::vector<int>, repro::Sizes, Names>());
  module.def("likeliest_graphs", &repro::likeliest_graphs);
  module.def("find_failing", &repro::find_failing);
  module.def("needs_its_fusion", &repro::needs_its_fusion);
  module.def("cut_down", &repro::cut_down);
  module.def("calls_to_clear", &repro::calls_to_clear);
}

void bind_effort(nb::module_& module) {
  nb::enum_<repro::Trying>(module, "Trying")
      .value("COMPILED", repro::Trying::kCompiled)
      .value("INTERPRETED", repro::Trying::kInterpreted)
      .value("EAGER", repro::Trying::kEager);
  nb::enum_<repro::Phase>(module, "Phase")
      .value("CUTTING", repro::Phase::kCutting)
      .value("SIMPLIFYING", repro::Phase::kSimplifying)
      .value("SHRINKING", repro::Phase::kShrinking);
  nb::class_<repro::Budget>(module, "Budget")
      .def(nb::init<int, repro::Trying>())
      .def("begin", &repro::Budget::begin)
      .def("spend", &repro::Budget::spend)
      .def_prop_ro("is_spent", &repro::Budget::is_spent);
  module.attr("STEADY_CALLS") = repro::kSteadyCalls;
  module.attr("COUNTED_CALLS") = repro::kCountedCalls;
  module.def("calls_to_expose", &repro::calls_to_expose);
}

void bind_views(nb::module_& module) {
  nb::class_<repro::PermutedBox>(module, "PermutedBox")
      .def_ro("starts", &repro::PermutedBox::starts)
      .def_ro("lengths", &repro::PermutedBox::lengths)
      .def_ro("order", &repro::PermutedBox::order);
  module.def("as_permuted_box", &repro::as_permuted_box);
}

void bind_shrinking(nb::module_& module) {
  using repro::Sizes;
  nb::class_<repro::Operand>(module, "Operand").def(nb::init<Sizes, Sizes, bool, bool>());
  nb::class_<repro::Hotspot>(module, "Hotspot").def(nb::init<Sizes, Sizes>());
  nb::class_<repro::Window>(module, "Window")
      .def_ro("starts", &repro::Window::starts)
      .def_ro("shape", &repro::Window::shape)
      .def_ro("strides", &repro::Window::strides);
  nb::class_<repro::Resize>(module, "Resize")
      .def_ro("windows", &repro::Resize::windows)
      .def("as_size", &repro::Resize::as_size)
      .def("as_product", &repro::Resize::as_product);
  module.def("shrink", &repro::shrink);
}

std::span<const double> elements_of(nb::handle capsule, std::size_t count) {
  const numeric::Tensor tensor = borrow(capsule);
  const bool is_flat = tensor.rank == 1 && (count < 2 || tensor.strides[0] == 1);
  if (!is_flat || tensor.dtype != numeric::DType::kFloat64 || tensor.cuda_device >= 0 ||
      static_cast<std::size_t>(tensor.size()) != count) {
    throw std::invalid_argument("expected flat float64 tensors of one size, on the host");
  }
  return {static_cast<const double*>(tensor.data), count};
}

void bind_gate(nb::module_& module) {
  using repro::Errors;
  using repro::Gate;
  nb::class_<Errors>(module, "Errors")
      .def(
          "__init__",
          [](Errors* self, nb::handle got, nb::handle expected, nb::handle rounding) {
            const auto count = static_cast<std::size_t>(borrow(got).size());
            new (self)
                Errors{elements_of(got, count), elements_of(expected, count), elements_of(rounding, count)};
          },
          nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>())
      .def("worst_element", &Errors::worst_element);
  nb::class_<Gate>(module, "Gate")
      .def_prop_ro("statistic", [](const Gate& gate) { return static_cast<int>(gate.statistic); })
      .def_ro("limit", &Gate::limit)
      .def("trips", &Gate::trips);
  module.def("choose_gate", &repro::choose_gate);
  module.attr("TALLY_DRAWS") = repro::kTallyDraws;
  module.def("tally_calls", &repro::tally_calls);
  module.def("tally_gate", [] { return repro::kTallyGate; });
  module.def("tally_rounding", &repro::tally_rounding);
}

}  // namespace

void bind_repro(nb::module_& module) {
  bind_cutting(module);
  bind_effort(module);
  bind_views(module);
  bind_shrinking(module);
  bind_gate(module);
}

}  // namespace assay::binding
