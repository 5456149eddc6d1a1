#include "core/explain/layout.h"

#include <array>
#include <cstddef>

namespace assay {
namespace {

// Whether the axes are packed with no gaps when `axis_at(0)` is the innermost.
template <class AxisAt>
bool is_packed_in_order(const TensorFacts& tensor, AxisAt axis_at) {
  double expected = 1;  // a stored shape may be anything, and a double cannot overflow
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    const std::size_t axis = axis_at(i);
    if (tensor.shape[axis] != 1 && static_cast<double>(tensor.strides[axis]) != expected) return false;
    expected *= static_cast<double>(tensor.shape[axis]);
  }
  return true;
}

}  // namespace

MemoryLayout memory_layout(const TensorFacts& tensor) {
  const std::size_t rank = tensor.shape.size();
  if (tensor.strides.size() != rank) return MemoryLayout::kUnknown;
  if (is_packed_in_order(tensor, [&](std::size_t i) { return rank - 1 - i; }))
    return MemoryLayout::kContiguous;
  const auto channels_innermost = [&](std::size_t i) -> std::size_t {
    if (i == 0) return 1;
    return i == rank - 1 ? 0 : rank - i;
  };
  if ((rank == 4 || rank == 5) && is_packed_in_order(tensor, channels_innermost))
    return MemoryLayout::kChannelsLast;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (tensor.strides[axis] == 0 && tensor.shape[axis] > 1) return MemoryLayout::kBroadcast;
  }
  return MemoryLayout::kStrided;
}

std::string_view layout_label(MemoryLayout layout) {
  constexpr std::array kLabels{"contiguous", "channels-last", "broadcast", "strided", "of unknown layout"};
  return kLabels.at(static_cast<std::size_t>(layout));
}

}  // namespace assay
