#include "binding/dlpack.h"
#include "binding/topics.h"
#include "core/numeric/kernels.h"

namespace assay::binding {

namespace nb = nanobind;

void bind_numeric(nb::module_& module) {
  module.def("built_with_cuda", &numeric::built_with_cuda);
  module.def(
      "widen",
      [](nb::handle source, nb::handle target, std::uintptr_t stream, int threads) {
        numeric::widen(borrow(source), borrow(target), {stream, threads});
      },
      nb::arg("source"), nb::arg("target"), nb::arg("stream"), nb::arg("threads"));
}

}  // namespace assay::binding
