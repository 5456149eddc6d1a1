#include "core/numeric/walk.h"

#include <cstdlib>
#include <limits>
#include <utility>

namespace assay::numeric {

AxisOrder row_major_order(const Tensor& tensor) {
  AxisOrder order{};
  for (int axis = 0; axis < tensor.rank; ++axis) order[axis] = tensor.rank - 1 - axis;
  return order;
}

AxisOrder memory_order(const Tensor& tensor) {
  // A broadcast axis goes last: it says nothing of how the other tensors of the call lie in memory.
  const auto pace = [&](int axis) {
    const std::int64_t stride = std::abs(tensor.strides[axis]);
    return std::pair(stride == 0 ? std::numeric_limits<std::int64_t>::max() : stride, -axis);
  };
  AxisOrder order = row_major_order(tensor);
  std::ranges::sort(order.begin(), order.begin() + tensor.rank, {}, pace);
  return order;
}

Walk::Walk(const Tensor& tensor, const AxisOrder& order)
    : data(tensor.data), dtype(tensor.dtype), element_size(size_of(tensor.dtype)) {
  for (int i = 0; i < tensor.rank; ++i) {
    const std::int64_t extent = tensor.shape[order[i]];
    const std::int64_t stride = tensor.strides[order[i]];
    if (extent == 1) continue;
    if (rank > 0 && stride == shape[rank - 1] * strides[rank - 1]) {
      shape[rank - 1] *= extent;
    } else {
      shape[rank] = extent;
      strides[rank++] = stride;
    }
  }
  if (rank == 0) {
    shape[0] = strides[0] = 1;
    rank = 1;
  }
}

}  // namespace assay::numeric
