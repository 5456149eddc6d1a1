#include "core/judge/op_model.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace assay::judge {
namespace {

double elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<>());
}

double extent(const Shape& shape, std::size_t axis) {
  return axis < shape.size() ? static_cast<double>(std::max<std::int64_t>(shape[axis], 1)) : 1;
}

double longest_axis(const std::vector<Shape>& shapes) {
  std::int64_t longest = 1;
  for (const Shape& shape : shapes) {
    for (const std::int64_t length : shape) longest = std::max(longest, length);
  }
  return static_cast<double>(longest);
}

// How many elements of the largest tensor fall on one of the smallest result.
double reduction_ratio(const std::vector<Shape>& inputs, const std::vector<Shape>& outputs) {
  double largest = 1;
  for (const Shape& shape : inputs) largest = std::max(largest, elements(shape));
  double smallest = largest;
  for (const Shape& shape : outputs) {
    if (elements(shape) > 0) smallest = std::min(smallest, elements(shape));
  }
  return largest / smallest;
}

double terms_of(const semantics::Row& row, const std::vector<Shape>& inputs,
                const std::vector<Shape>& outputs) {
  using semantics::Terms;
  const auto input = [&](std::size_t i) { return i < inputs.size() ? inputs[i] : Shape(); };
  const auto inner = [](const Shape& shape) { return extent(shape, shape.size() - 1); };
  switch (row.terms) {
    case Terms::kInnerOfFirst:
      return inner(input(0));
    case Terms::kInnerOfPair:
      return inner(input(inputs.size() - 2));
    case Terms::kTaps:
      return elements(input(1)) / extent(input(1), 0);
    case Terms::kTapsOrPositions:
      return std::max(elements(input(2)) / std::min(extent(input(2), 0), extent(input(2), 1)),
                      elements(input(0)) / extent(input(0), 1));
    case Terms::kLongestAxis:
      return std::max(longest_axis(inputs), row.kind == OpKind::kResample ? longest_axis(outputs) : 1);
    case Terms::kElementsOfFirst:
      return elements(input(0));
    case Terms::kNone:
      return 1;
    case Terms::kReduced:
      break;
  }
  // Softmax and scans keep their shape, so the ratio of sizes does not show their sums.
  const double ratio = reduction_ratio(inputs, outputs);
  return ratio > 1 ? ratio : longest_axis(inputs);
}

}  // namespace

OpModel model_of(const semantics::Row& row, const std::vector<Shape>& inputs,
                 const std::vector<Shape>& outputs) {
  OpModel model{.kind = row.kind,
                .cancels = row.cancels,
                .scatters = row.scatters,
                .mixes = row.mixes,
                .takes_extreme = row.takes_extreme,
                .stores_number = row.stores_number,
                .counts = row.counts,
                .factors = row.factors};
  if (!model.accumulates()) return model;
  model.terms = terms_of(row, inputs, outputs);
  // Attention and resampling take weighted means.
  model.drifts = !row.normalises && row.terms != semantics::Terms::kLongestAxis;
  return model;
}

OpModel loosest(const OpModel& a, const OpModel& b) {
  return {.kind = std::max(a.kind, b.kind),
          .terms = std::max(a.terms, b.terms),
          .cancels = a.cancels || b.cancels,
          .scatters = a.scatters || b.scatters,
          .drifts = a.drifts || b.drifts,
          .mixes = a.mixes || b.mixes,
          .takes_extreme = a.takes_extreme || b.takes_extreme,
          .factors = a.factors == semantics::Factors::kPlain ? b.factors : a.factors};
}

}  // namespace assay::judge
