// The dtypes and shapes of a generated program's values, with PyTorch's rules for combining them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/variation/layouts.h"
#include "core/variation/values.h"

namespace assay::fuzz {

enum class Dtype { kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64 };

// A set of dtypes, with a bit for each.
using Dtypes = unsigned;
constexpr Dtypes only(Dtype dtype) { return 1U << static_cast<unsigned>(dtype); }
inline constexpr Dtypes kBools = 0b1;
inline constexpr Dtypes kIntegers = 0b111110;
inline constexpr Dtypes kFloats = 0b1111000000;
inline constexpr Dtypes kWhole = kBools | kIntegers;
inline constexpr Dtypes kNumbers = kIntegers | kFloats;
inline constexpr Dtypes kSigned = kNumbers & ~only(Dtype::kUInt8);
inline constexpr Dtypes kAnyDtype = kBools | kNumbers;
constexpr bool is_in(Dtype dtype, Dtypes set) { return (only(dtype) & set) != 0; }

// As in "torch.float32".
std::string torch_name(Dtype dtype);
variation::Domain domain_of(Dtype dtype);

// The length of an axis in a program's first call, and in its second if it has dynamic shapes.
struct Extent {
  std::int64_t first = 1;
  std::int64_t second = first;

  [[nodiscard]] bool varies() const { return first != second; }
  bool operator==(const Extent&) const = default;
  Extent operator+(Extent other) const { return {first + other.first, second + other.second}; }
  Extent operator-(Extent other) const { return {first - other.first, second - other.second}; }
  Extent operator*(Extent other) const { return {first * other.first, second * other.second}; }
  Extent operator/(std::int64_t divisor) const { return {first / divisor, second / divisor}; }
};
using Shape = std::vector<Extent>;

Extent element_count(const Shape& shape);
variation::Extents in_first_call(const Shape& shape);
std::optional<Shape> broadcast(const Shape& one, const Shape& other);

struct Type {
  Dtype dtype = Dtype::kFloat32;
  Shape shape;

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const Type&) const = default;
};

Dtype promoted(Dtype one, Dtype other);
// An operand with no axes counts only if it is of a higher kind, as a float is beside an integer.
Dtype promoted(const Type& one, const Type& other);

}  // namespace assay::fuzz
