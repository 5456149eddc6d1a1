#include "core/numeric/cpu/convert.h"

#include <array>

#include "core/numeric/cpu/targets.h"
#include "core/numeric/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/cpu/convert.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace assay::numeric::cpu::HWY_NAMESPACE {
namespace {

#include "core/numeric/cpu/vectors-inl.h"

using Floats = hn::Rebind<float, Reals>;

void convert_float32(const float* from, int count, double* to) {
  for (int i = 0; i < count; i += kLanes)
    store(hn::PromoteTo(Reals(), hn::LoadU(Floats(), from + i)), to + i);
}

void convert_bfloat16(const std::uint16_t* from, int count, double* to) {
  for (int i = 0; i < count; i += kLanes) {
    const auto narrow = hn::LoadU(hn::Rebind<std::uint16_t, Reals>(), from + i);
    const auto bits = hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<std::uint32_t, Reals>(), narrow));
    store(hn::PromoteTo(Reals(), hn::BitCast(Floats(), bits)), to + i);
  }
}

void convert_float16(const std::uint16_t* from, int count, double* to) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  for (int i = 0; i < count; i += kLanes) {
    const auto halves =
        hn::LoadU(hn::Rebind<hwy::float16_t, Reals>(), reinterpret_cast<const hwy::float16_t*>(from) + i);
    store(hn::PromoteTo(Reals(), hn::PromoteTo(Floats(), halves)), to + i);
  }
#else
  // Where Highway emulates this conversion, it turns infinity and NaN into numbers.
  for (int i = 0; i < count; ++i) to[i] = decode_narrow(DType::kFloat16, from[i]);
#endif
}

template <DType kDType>
void convert_float8(const void* from, int count, double* to) {
  static const auto values = [] {
    std::array<double, 256> table{};
    for (std::uint32_t bits = 0; bits < table.size(); ++bits) table[bits] = decode_narrow(kDType, bits);
    return table;
  }();
  for (int i = 0; i < count; ++i) to[i] = values[static_cast<const std::uint8_t*>(from)[i]];
}

void convert(DType dtype, const void* from, int count, double* to) {
  switch (dtype) {
    case DType::kBFloat16:
      return convert_bfloat16(static_cast<const std::uint16_t*>(from), count, to);
    case DType::kFloat16:
      return convert_float16(static_cast<const std::uint16_t*>(from), count, to);
    case DType::kFloat8E4M3:
      return convert_float8<DType::kFloat8E4M3>(from, count, to);
    case DType::kFloat8E5M2:
      return convert_float8<DType::kFloat8E5M2>(from, count, to);
    case DType::kFloat8E4M3Fnuz:
      return convert_float8<DType::kFloat8E4M3Fnuz>(from, count, to);
    case DType::kFloat8E5M2Fnuz:
      return convert_float8<DType::kFloat8E5M2Fnuz>(from, count, to);
    case DType::kFloat8E8M0:
      return convert_float8<DType::kFloat8E8M0>(from, count, to);
    case DType::kFloat4Pair:
      return convert_float8<DType::kFloat4Pair>(from, count, to);
    default:
      return convert_float32(static_cast<const float*>(from), count, to);
  }
}

}  // namespace
}  // namespace assay::numeric::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::numeric::cpu {

HWY_EXPORT(convert);

void convert_floats(DType dtype, const void* from, int count, double* to) {
  HWY_DYNAMIC_DISPATCH(convert)(dtype, from, count, to);
}

}  // namespace assay::numeric::cpu
#endif
