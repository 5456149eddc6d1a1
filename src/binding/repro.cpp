// The search for a reproducer, and its text.
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "binding/topics.h"
#include "core/repro/cutting.h"
#include "core/repro/effort.h"
#include "core/repro/listing.h"
#include "core/repro/shrinking.h"
#include "core/repro/views.h"

namespace assay::binding {
namespace {

namespace nb = nanobind;

void bind_cutting(nb::module_& module) {
  using repro::Graph;
  using Names = std::vector<std::string>;
  nb::class_<repro::GraphNode>(module, "GraphNode")
      .def(nb::init<Names, std::string, std::string, int, std::vector<int>, repro::Sizes, Names>());
  nb::class_<Finding>(module, "Lead")
      .def("__init__", [](Finding* self,
                          const std::string& json) { new (self) Finding(Json::parse(json).get<Finding>()); })
      .def("likeliest_graphs",
           [](const Finding& self, const std::vector<Graph>& graphs) {
             return repro::likeliest_graphs(graphs, self);
           })
      .def("find_failing",
           [](const Finding& self, const Graph& graph, const repro::SubsetFails& fails) {
             return repro::find_failing(graph, self, fails);
           })
      .def("needs_its_fusion",
           [](const Finding& self, std::size_t nodes) { return repro::needs_its_fusion(nodes, self); })
      .def("cut_down", [](const Finding& self, const Graph& graph,
                          const repro::SubsetFails& fails) { return repro::cut_down(graph, self, fails); })
      .def("calls_to_clear", &repro::calls_to_clear);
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

void bind_listing(nb::module_& module) {
  module.def("module_text",
             [](const std::string& listing) { return repro::module_text(Json::parse(listing)); });
  nb::class_<repro::Gate>(module, "Gate")
      .def_ro("name", &repro::Gate::name)
      .def_ro("statistic", &repro::Gate::statistic)
      .def_ro("limit", &repro::Gate::limit);
  module.def("choose_gate", [](std::int64_t elements, bool leans, bool loose,
                               const std::function<double(const std::string&)>& measure) {
    return repro::choose_gate({elements, leans, loose}, measure);
  });
}

}  // namespace

void bind_repro(nb::module_& module) {
  bind_cutting(module);
  bind_effort(module);
  bind_views(module);
  bind_shrinking(module);
  bind_listing(module);
}

}  // namespace assay::binding
