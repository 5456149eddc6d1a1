// The search for a reproducer, and its text.
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "binding/topics.h"
#include "core/repro/cutting.h"
#include "core/repro/listing.h"
#include "core/repro/shrinking.h"

namespace assay::binding {
namespace {

namespace nb = nanobind;

void bind_cutting(nb::module_& module) {
  using Nodes = std::vector<repro::GraphNode>;
  nb::class_<repro::GraphNode>(module, "GraphNode")
      .def(nb::init<std::vector<std::string>, std::string, std::string, std::vector<int>>());
  nb::class_<Finding>(module, "Lead")
      .def("__init__", [](Finding* self,
                          const std::string& json) { new (self) Finding(Json::parse(json).get<Finding>()); })
      .def("suspicion",
           [](const Finding& self, const repro::GraphNode& node) { return repro::suspicion(node, self); })
      .def("find_failing",
           [](const Finding& self, const Nodes& nodes, const repro::SubsetFails& fails) {
             return repro::find_failing(nodes, self, fails);
           })
      .def("cut_down",
           [](const Finding& self, const Nodes& nodes, const repro::Subset& failing,
              const repro::SubsetFails& fails) { return repro::cut_down(nodes, self, failing, fails); });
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
      .def_ro("sizes", &repro::Resize::sizes);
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
  module.def("calls_to_expose", &repro::calls_to_expose);
}

}  // namespace

void bind_repro(nb::module_& module) {
  bind_cutting(module);
  bind_shrinking(module);
  bind_listing(module);
}

}  // namespace assay::binding
