#include "core/numeric/convolution/convolution.h"

#include <nanobind/stl/array.h>

#include "binding/dlpack.h"
#include "binding/topics.h"

namespace assay::binding {

void bind_convolution(nanobind::module_& module) {
  namespace nb = nanobind;
  namespace convolution = numeric::convolution;
  using convolution::Convolution;
  using Pair = std::array<std::int64_t, 2>;
  nb::class_<Convolution>(module, "Convolution",
                          "A 2-D float64 convolution on the CPU. Each method writes its last tensor.")
      .def(nb::init<Pair, Pair, Pair, std::int64_t>(), nb::arg("stride"), nb::arg("padding"),
           nb::arg("dilation"), nb::arg("groups"))
      .def(
          "forward",
          [](const Convolution& how, nb::handle input, nb::handle weight, nb::handle bias, nb::handle output,
             int threads) {
            const auto biases = borrow_optional(bias);
            convolution::forward(how, borrow(input), borrow(weight), biases ? &*biases : nullptr,
                                 borrow(output), threads);
          },
          nb::arg("input"), nb::arg("weight"), nb::arg("bias").none(), nb::arg("output"), nb::arg("threads"))
      .def(
          "input_gradient",
          [](const Convolution& how, nb::handle output_gradient, nb::handle weight, nb::handle gradient,
             int threads) {
            convolution::input_gradient(how, borrow(output_gradient), borrow(weight), borrow(gradient),
                                        threads);
          },
          nb::arg("output_gradient"), nb::arg("weight"), nb::arg("gradient"), nb::arg("threads"))
      .def(
          "weight_gradient",
          [](const Convolution& how, nb::handle output_gradient, nb::handle input, nb::handle gradient,
             int threads) {
            convolution::weight_gradient(how, borrow(output_gradient), borrow(input), borrow(gradient),
                                         threads);
          },
          nb::arg("output_gradient"), nb::arg("input"), nb::arg("gradient"), nb::arg("threads"));
}

}  // namespace assay::binding
