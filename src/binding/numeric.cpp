#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "binding/dlpack.h"
#include "binding/topics.h"
#include "core/numeric/kernels.h"
#include "core/upstream_rule/rule.h"

namespace assay::binding {
namespace {

namespace nb = nanobind;

std::pair<std::string, std::string> upstream_status(const std::vector<std::string>& names,
                                                    const std::vector<nb::object>& eager,
                                                    const std::vector<nb::object>& compiled,
                                                    const std::vector<std::optional<nb::object>>& fp64,
                                                    UpstreamRule rule, bool has_fp64, bool folded_convolution,
                                                    std::uintptr_t stream, int threads) {
  if (eager.size() != names.size() || compiled.size() != names.size() || fp64.size() != names.size()) {
    throw std::invalid_argument("the four lists must have one length");
  }
  std::vector<upstream_rule::Compared> tensors;
  tensors.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    tensors.push_back(
        {names[i], borrow(eager[i]), borrow(compiled[i]), borrow_optional(fp64[i].value_or(nb::none()))});
  }
  rule.cosine = rule.cosine || !has_fp64;
  const auto failure = upstream_rule::first_failure(tensors, rule, folded_convolution, {stream, threads});
  if (!failure) return {"pass", ""};
  return {"fail_accuracy", failure->name + ": " + failure->detail};
}

}  // namespace

void bind_numeric(nb::module_& module) {
  module.def("built_with_cuda", &numeric::built_with_cuda);
  module.def(
      "widen",
      [](nb::handle source, nb::handle target, std::uintptr_t stream, int threads) {
        numeric::widen(borrow(source), borrow(target), {stream, threads});
      },
      nb::arg("source"), nb::arg("target"), nb::arg("stream"), nb::arg("threads"));
  module.def(
      "upstream_status", &upstream_status, nb::arg("names"), nb::arg("eager"), nb::arg("compiled"),
      nb::arg("fp64"), nb::arg("rule"), nb::arg("has_fp64"), nb::arg("folded_convolution"), nb::arg("stream"),
      nb::arg("threads"),
      "Upstream's status for lists of DLPack capsules, and the line that it logs for the first failure.");
  nb::module_ kernels =
      module.def_submodule("kernels", "The kernels without the error model, for tests and benchmarks.");
  bind_raw_kernels(kernels);
  bind_convolution(module);
}

}  // namespace assay::binding
