#include "core/repro/views.h"

#include <algorithm>

namespace assay::repro {

std::optional<PermutedBox> as_permuted_box(const Sizes& base, const Sizes& shape, const Sizes& strides,
                                           std::int64_t offset) {
  if (shape.size() != base.size() || std::ranges::count(base, 0) > 0) return std::nullopt;
  constexpr std::int64_t kUnmatched = -1;
  PermutedBox box{Sizes(base.size()), Sizes(base.size(), 1), Sizes(base.size(), kUnmatched)};
  std::int64_t stride = 1;
  for (auto axis = std::ssize(base) - 1; axis >= 0; stride *= base[axis--]) {
    box.starts[axis] = offset / stride % base[axis];
    for (std::size_t i = 0; i < shape.size(); ++i) {
      if (shape[i] == 1 || strides[i] != stride || box.starts[axis] + shape[i] > base[axis]) continue;
      box.order[i] = axis;
      box.lengths[axis] = shape[i];
      break;
    }
  }
  // The stride of an axis of one element says nothing, so these take the axes that are left.
  std::int64_t spare = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (box.order[i] != kUnmatched) continue;
    if (shape[i] != 1) return std::nullopt;
    while (std::ranges::count(box.order, spare) > 0) ++spare;
    box.order[i] = spare;
  }
  return box;
}

}  // namespace assay::repro
