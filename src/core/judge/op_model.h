// What kind of arithmetic an op is, which decides how much rounding it is allowed.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace assay::judge {

enum class OpKind {
  kMove,         // copies or selects values
  kRanking,      // selects values, in an order that is unspecified among ties
  kRounded,      // one correctly rounded operation
  kFunction,     // an elementary function or a short formula
  kSum,          // accumulates terms; also the default for an op that is not known
  kResample,     // a weighted sum at computed coordinates
  kProduct,      // a matrix product
  kConvolution,  //
  kAttention,    // a fused layer that rounds its intermediate values to the storage dtype
};

struct OpModel {
  OpKind kind = OpKind::kMove;
  double terms = 1;  // the longest sum
  // The op is defined by a formula that cancels against a value near one, so its accuracy is absolute.
  bool cancels = false;
  bool scatters = false;  // it adds into its result in memory, and so rounds each partial sum

  // Its terms may cancel late, after runs of one sign have made the partial sums far larger than the result.
  bool drifts = false;
  // It finds the largest or smallest element, which softmax goes on to subtract from that same element.
  bool takes_extreme = false;

  bool accumulates() const { return kind >= OpKind::kSum; }
};

using Shape = std::vector<std::int64_t>;

// `name` is the op's own, with no namespace or overload. The shapes are those of its tensors, in order.
OpModel model_of(std::string_view name, bool pointwise, const std::vector<Shape>& inputs,
                 const std::vector<Shape>& outputs);

// A model that allows whatever either allows, for a result computed through both.
OpModel loosest(const OpModel& a, const OpModel& b);

}  // namespace assay::judge
