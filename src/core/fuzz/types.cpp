#include "core/fuzz/types.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace assay::fuzz {
namespace {

struct DtypeFacts {
  const char* name;
  double lowest;
  double largest;
  double smallest_normal = 1;
};

// float64 keeps to float32's range, so that a cast between them does not overflow.
const DtypeFacts& facts_about(Dtype dtype) {
  static constexpr std::array<DtypeFacts, 10> kFacts{{{"bool", 0, 1},
                                                      {"uint8", 0, 255},
                                                      {"int8", -128, 127},
                                                      {"int16", -32768, 32767},
                                                      {"int32", -0x1p31, 0x1p31 - 1},
                                                      {"int64", -0x1p62, 0x1p62},
                                                      {"float16", -65504, 65504, 0x1p-14},
                                                      {"bfloat16", -0x1p127, 0x1p127, 0x1p-126},
                                                      {"float32", -0x1p127, 0x1p127, 0x1p-126},
                                                      {"float64", -0x1p127, 0x1p127, 0x1p-126}}};
  return kFacts.at(static_cast<std::size_t>(dtype));
}

int kind_rank(Dtype dtype) { return is_in(dtype, kFloats) ? 2 : is_in(dtype, kIntegers) ? 1 : 0; }

}  // namespace

std::string torch_name(Dtype dtype) { return std::string("torch.") + facts_about(dtype).name; }

variation::Domain domain_of(Dtype dtype) {
  const DtypeFacts& facts = facts_about(dtype);
  return {.is_whole = is_in(dtype, kWhole),
          .lowest = facts.lowest,
          .largest = facts.largest,
          .smallest_normal = facts.smallest_normal};
}

Extent element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Extent(), std::multiplies());
}

variation::Extents in_first_call(const Shape& shape) {
  variation::Extents extents(shape.size());
  std::ranges::transform(shape, extents.begin(), &Extent::first);
  return extents;
}

std::optional<Shape> broadcast(const Shape& one, const Shape& other) {
  if (one.size() < other.size()) return broadcast(other, one);
  Shape result = one;
  auto extent = result.rbegin();
  for (auto given = other.rbegin(); given != other.rend(); ++given, ++extent) {
    if (*extent == Extent()) *extent = *given;
    if (*given != Extent() && *given != *extent) return std::nullopt;
  }
  return result;
}

Dtype promoted(Dtype one, Dtype other) {
  using enum Dtype;
  const auto [lower, higher] = std::minmax(one, other);
  if (lower == kUInt8 && higher == kInt8) return kInt16;
  return lower == kFloat16 && higher == kBFloat16 ? kFloat32 : higher;
}

Dtype promoted(const Type& one, const Type& other) {
  if (one.shape.empty() == other.shape.empty()) return promoted(one.dtype, other.dtype);
  const Dtype scalar = (one.shape.empty() ? one : other).dtype;
  const Dtype tensor = (one.shape.empty() ? other : one).dtype;
  return kind_rank(scalar) > kind_rank(tensor) ? scalar : tensor;
}

}  // namespace assay::fuzz
