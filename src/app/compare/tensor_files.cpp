#include "app/compare/tensor_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "core/user_error.h"

namespace assay::compare {

static_assert(std::endian::native == std::endian::little, "tensors are read in place");

StoredTensor lay_out(const StoredDType& type, std::span<const std::uint64_t> shape, bool column_major) {
  constexpr std::uint64_t kMostElements = std::uint64_t{1} << 48U;
  const std::size_t most_axes = numeric::kMaxRank - (type.complex ? 1 : 0);
  if (shape.size() > most_axes)
    throw UserError(fmt::format("it has {} axes; the limit is {}", shape.size(), most_axes));

  StoredTensor stored{.layout = {.dtype = type.dtype, .rank = static_cast<int>(shape.size())}};
  numeric::Tensor& layout = stored.layout;
  std::uint64_t stride = type.complex ? 2 : 1;
  for (int i = 0; i < layout.rank; ++i) {
    const int axis = column_major ? i : layout.rank - 1 - i;
    if (shape[axis] > kMostElements / stride) throw UserError("its shape is impossibly large");
    layout.shape[axis] = static_cast<std::int64_t>(shape[axis]);
    layout.strides[axis] = static_cast<std::int64_t>(stride);
    stride *= std::max<std::uint64_t>(shape[axis], 1);
  }
  if (type.complex) {
    layout.shape[layout.rank] = 2;
    layout.strides[layout.rank++] = 1;
  }
  stored.bytes = layout.size() * size_of(type.dtype);
  return stored;
}

std::uint64_t little_endian_number(std::string_view bytes) {
  std::uint64_t number = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    number |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return number;
}

}  // namespace assay::compare
