#include "core/numeric/tensor.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/user_error.h"

namespace assay::numeric {
namespace {

struct DTypeFacts {
  std::string_view name;
  int size;
  Format format;
};

template <typename T>
constexpr Format native_format() {
  return {std::numeric_limits<T>::digits, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
}

// In the order of DType.
constexpr std::array<DTypeFacts, 19> kDTypes{{
    {"float64", 8, native_format<double>()},
    {"float32", 4, native_format<float>()},
    {"float16", 2, {11, 0x1p-14, 65504}},
    {"bfloat16", 2, {8, 0x1p-126, 0x1.fep127}},
    {"float8_e4m3fn", 1, {4, 0x1p-6, 448}},
    {"float8_e5m2", 1, {3, 0x1p-14, 57344}},
    {"float8_e4m3fnuz", 1, {4, 0x1p-7, 240}},
    {"float8_e5m2fnuz", 1, {3, 0x1p-15, 57344}},
    {"float8_e8m0fnu", 1, {1, 0x1p-127, 0x1p127}},
    {"float4_e2m1fn_x2", 1, native_format<float>()},
    {"int64", 8},
    {"int32", 4},
    {"int16", 2},
    {"int8", 1},
    {"uint64", 8},
    {"uint32", 4},
    {"uint16", 2},
    {"uint8", 1},
    {"bool", 1},
}};

const DTypeFacts& facts_of(DType dtype) { return kDTypes.at(static_cast<std::size_t>(dtype)); }

}  // namespace

DType dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kDTypes, name, &DTypeFacts::name);
  if (found == kDTypes.end()) throw UserError(fmt::format("unsupported tensor dtype '{}'", name));
  return static_cast<DType>(found - kDTypes.begin());
}

std::string_view name_of(DType dtype) { return facts_of(dtype).name; }
int size_of(DType dtype) { return facts_of(dtype).size; }
Format format_of(DType dtype) { return facts_of(dtype).format; }

std::int64_t Tensor::size() const {
  std::int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
  return count;
}

}  // namespace assay::numeric
