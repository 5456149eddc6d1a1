// The order in which a kernel visits elements, and where each visit lands in each tensor.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/numeric/tensor.h"

namespace assay::numeric {

// Axes from the fastest to the slowest.
using AxisOrder = std::array<int, kMaxRank>;

AxisOrder memory_order(const Tensor& tensor);
AxisOrder row_major_order(const Tensor& tensor);

// One tensor's elements in a given order, with axes merged wherever they are adjacent in memory. Tensors of
// one shape that are walked in one order have matching elements at each position.
struct Walk {
  Walk(const Tensor& tensor, const AxisOrder& order);

  bool dense() const { return rank == 1 && strides[0] == 1; }

  std::int64_t offset_of(std::int64_t position) const {
    std::int64_t offset = 0;
    for (int axis = 0; axis + 1 < rank; ++axis) {
      offset += position % shape[axis] * strides[axis];
      position /= shape[axis];
    }
    return offset + position * strides[rank - 1];
  }

  // Splits `count` positions from `begin` into runs of step strides[0]: visit(done_so_far, offset, length).
  template <typename Visit>
  void for_each_run(std::int64_t begin, int count, const Visit& visit) const {
    std::array<std::int64_t, kMaxRank> index;  // NOLINT(*-member-init): only `rank` of them are used
    std::int64_t offset = 0;
    for (int axis = 0; axis < rank; ++axis) {
      index[axis] = begin % shape[axis];
      begin /= shape[axis];
      offset += index[axis] * strides[axis];
    }
    for (int done = 0; done < count;) {
      const int length = static_cast<int>(std::min<std::int64_t>(count - done, shape[0] - index[0]));
      visit(done, offset, length);
      done += length;
      offset -= index[0] * strides[0];
      index[0] = 0;
      for (int axis = 1; axis < rank; ++axis) {
        offset += strides[axis];
        if (++index[axis] < shape[axis]) break;
        offset -= shape[axis] * strides[axis];
        index[axis] = 0;
      }
    }
  }

  void* data;
  DType dtype;
  int element_size;
  int rank = 0;  // at least 1, and axis 0 is the fastest
  std::array<std::int64_t, kMaxRank> shape{};
  std::array<std::int64_t, kMaxRank> strides{};
};

}  // namespace assay::numeric
