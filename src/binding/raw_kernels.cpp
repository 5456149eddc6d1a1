#include <stdexcept>

#include "binding/dlpack.h"
#include "binding/topics.h"
#include "core/numeric/kernels.h"

namespace assay::binding {
namespace {

namespace nb = nanobind;

void bind_kernel_structs(nb::module_& module) {
  using numeric::Envelope;
  using numeric::Noise;
  nb::class_<Noise>(module, "Noise")
      .def(
          "__init__",
          [](Noise* self, const char* dtype, double ulps, double relative, double absolute, double amplitude,
             bool keep_exact, bool round, std::uint64_t seed) {
            new (self) Noise{format_of(numeric::dtype_named(dtype)),
                             ulps,
                             relative,
                             absolute,
                             amplitude,
                             keep_exact,
                             round,
                             seed};
          },
          nb::arg("dtype"), nb::arg("ulps") = 0.0, nb::arg("relative") = 0.0, nb::arg("absolute") = 0.0,
          nb::arg("amplitude") = 1.0, nb::arg("keep_exact") = false, nb::arg("round") = false,
          nb::arg("seed") = 0);
  nb::class_<Envelope>(module, "Envelope")
      .def(
          "__init__",
          [](Envelope* self, const char* dtype, double ulps, double relative, double absolute,
             double sentinel, double slack, double clip, double outlier) {
            new (self) Envelope{format_of(numeric::dtype_named(dtype)),
                                ulps,
                                relative,
                                absolute,
                                sentinel,
                                slack,
                                clip,
                                outlier};
          },
          nb::arg("dtype"), nb::arg("ulps") = 1.0, nb::arg("relative") = 0.0, nb::arg("absolute") = 0.0,
          nb::arg("sentinel") = 0.0, nb::arg("slack") = 0.0, nb::arg("clip") = 0.0, nb::arg("outlier") = 0.0);
}

numeric::Sums* sums_in(const numeric::Tensor& row, const numeric::Tensor& scored) {
  if (row.dtype != numeric::DType::kFloat64 || row.rank != 1 || row.strides[0] != 1 ||
      row.shape[0] * sizeof(double) != sizeof(numeric::Sums) || row.cuda_device != scored.cuda_device) {
    throw std::invalid_argument(
        "sums must be a dense float64 tensor of 9 elements on the scored tensors' device");
  }
  return static_cast<numeric::Sums*>(row.data);
}

}  // namespace

void bind_raw_kernels(nb::module_& module) {
  bind_kernel_structs(module);
  module.def(
      "perturb",
      [](nb::handle source, nb::handle target, const numeric::Noise& noise, std::uintptr_t stream,
         int threads) {
        numeric::perturb(borrow(source), borrow(target), noise, {stream, threads});
      },
      nb::arg("source"), nb::arg("target"), nb::arg("noise"), nb::arg("stream"), nb::arg("threads"));
  module.def(
      "widen_spread",
      [](nb::handle lane, nb::handle exact, double weight, nb::handle spread, std::uintptr_t stream,
         int threads) {
        numeric::widen_spread(borrow(lane), borrow(exact), weight, borrow(spread), {stream, threads});
      },
      nb::arg("lane"), nb::arg("exact"), nb::arg("weight"), nb::arg("spread"), nb::arg("stream"),
      nb::arg("threads"));
  module.def(
      "score",
      [](nb::handle observed, nb::handle exact, nb::handle spread, const numeric::Envelope& envelope,
         nb::handle sums, std::uintptr_t stream, int threads) {
        const numeric::Tensor reference = borrow(exact);
        const auto lanes = borrow_optional(spread);
        numeric::score(borrow(observed), reference, lanes ? &*lanes : nullptr, envelope,
                       sums_in(borrow(sums), reference), {stream, threads});
      },
      nb::arg("observed"), nb::arg("exact"), nb::arg("spread").none(), nb::arg("envelope"), nb::arg("sums"),
      nb::arg("stream"), nb::arg("threads"));
}

}  // namespace assay::binding
