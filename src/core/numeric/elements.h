// Single elements of every dtype, on the CPU and on CUDA.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "core/numeric/portable.h"
#include "core/numeric/tensor.h"

namespace assay::numeric {

ASSAY_PORTABLE float float_from_bits(std::uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Which bit patterns of a small float are not numbers.
enum class Specials { kIeee, kOnesAreNan, kMinusZeroIsNan };

template <int kExponentBits, int kFractionBits, int kBias, Specials kSpecials>
ASSAY_PORTABLE float decode_small_float(std::uint32_t bits) {
  constexpr std::uint32_t kSign = 1U << (kExponentBits + kFractionBits);
  constexpr std::uint32_t kHidden = 1U << kFractionBits;
  const std::uint32_t rest = bits & (kSign - 1);
  const std::uint32_t exponent = rest >> kFractionBits;
  const std::uint32_t significand = exponent == 0 ? rest : kHidden | (rest & (kHidden - 1));
  const std::uint32_t ulp_exponent = (exponent == 0 ? 1 : exponent) + 127 - kBias - kFractionBits;
  float value = static_cast<float>(significand) * float_from_bits(ulp_exponent << 23U);
  if (kSpecials == Specials::kIeee && rest >= kSign - kHidden)
    value = significand == kHidden ? INFINITY : NAN;
  if (kSpecials == Specials::kOnesAreNan && rest == kSign - 1) value = NAN;
  if (kSpecials == Specials::kMinusZeroIsNan && bits == kSign) value = NAN;
  return (bits & kSign) != 0 ? -value : value;
}

// The value of a float of 16 bits or fewer.
ASSAY_PORTABLE float decode_narrow(DType dtype, std::uint32_t bits) {
  switch (dtype) {
    case DType::kFloat16:
      return decode_small_float<5, 10, 15, Specials::kIeee>(bits);
    case DType::kFloat8E4M3:
      return decode_small_float<4, 3, 7, Specials::kOnesAreNan>(bits);
    case DType::kFloat8E5M2:
      return decode_small_float<5, 2, 15, Specials::kIeee>(bits);
    case DType::kFloat8E4M3Fnuz:
      return decode_small_float<4, 3, 8, Specials::kMinusZeroIsNan>(bits);
    case DType::kFloat8E5M2Fnuz:
      return decode_small_float<5, 2, 16, Specials::kMinusZeroIsNan>(bits);
    case DType::kFloat8E8M0:
      return bits == 0xff ? NAN : float_from_bits(bits == 0 ? 1U << 22U : bits << 23U);
    case DType::kFloat4Pair:
      return static_cast<float>(bits);
    default:
      return float_from_bits(bits << 16U);
  }
}

// The bits of an integer or bool of `size` bytes, as a number that keeps the values' order and distances.
ASSAY_PORTABLE std::uint64_t integer_rank(DType dtype, int size, std::uint64_t bits) {
  if (dtype == DType::kBool) return bits != 0 ? 1 : 0;
  const bool is_signed = dtype < DType::kUInt64;
  return is_signed ? bits ^ (std::uint64_t{1} << (8 * size - 1)) : bits;
}

ASSAY_PORTABLE double integer_value(DType dtype, int size, std::uint64_t bits) {
  const std::uint64_t rank = integer_rank(dtype, size, bits);
  const std::uint64_t zero = integer_rank(dtype, size, 0);
  return rank < zero ? -static_cast<double>(zero - rank) : static_cast<double>(rank - zero);
}

// |a - b|. It subtracts before it converts, because float64 cannot tell large 64-bit integers apart.
ASSAY_PORTABLE double integer_distance(DType dtype, int size, std::uint64_t a_bits, std::uint64_t b_bits) {
  const std::uint64_t a = integer_rank(dtype, size, a_bits);
  const std::uint64_t b = integer_rank(dtype, size, b_bits);
  return static_cast<double>(a > b ? a - b : b - a);
}

}  // namespace assay::numeric
