// The pass rule of PyTorch's accuracy harness (torch._dynamo.utils.same), reported beside Assay's own
// verdict.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/numeric/tensor.h"
#include "core/results/case.h"

namespace assay::upstream_rule {

// One result, as each run computed it. The three lie on one device; their shapes need only broadcast.
struct Compared {
  std::string name;
  numeric::Tensor eager;
  numeric::Tensor compiled;
  std::optional<numeric::Tensor> fp64;
  // The harness measures errors only against float64. A dump's reference may be the best there is in another.
  bool any_float_is_fp64 = false;
};

struct Failure {
  std::string name;
  std::string detail;  // in the words of the harness's log, which people search for
};

// The first tensor that fails the rule. Those on a GPU must share it, and cost one wait for the stream in
// all. `folded_convolution`: Inductor's freezing folded a bfloat16 convolution.
std::optional<Failure> first_failure(std::span<const Compared> tensors, const UpstreamRule& rule,
                                     bool folded_convolution, numeric::Queue queue);

}  // namespace assay::upstream_rule
