#include "core/numeric/convolution/row_sums.h"

#include <array>
#include <cmath>
#include <utility>

#include "core/numeric/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/convolution/row_sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace assay::numeric::HWY_NAMESPACE {
namespace {

#include "core/numeric/cpu/vectors-inl.h"

// Blocks of kRows x kColumns sums stay in registers, once the loops over them are unrolled.
constexpr int kColumns = 4;
constexpr int kRows = HWY_TARGET == HWY_AVX2 ? 2 : 4;
static_assert(kRowTile % (kColumns * kLanes) == 0);

template <int kCount>
HWY_INLINE void combine_block(const ShiftedRows& rows, std::int64_t x, const double* weights,
                              const double* bias, const EvenRows& sums, std::int64_t first) {
  const std::int64_t terms = std::ssize(rows.offsets);
  std::array<Real, kCount * kColumns> block;
#pragma GCC unroll 16
  for (int i = 0; i < kCount * kColumns; ++i)
    block[i] = splat(bias != nullptr ? bias[first + i / kColumns] : 0);
  for (std::int64_t t = 0; t < terms; ++t) {
    const double* row = rows.base + rows.offsets[t] + x;
#pragma GCC unroll 16
    for (int i = 0; i < kCount * kColumns; ++i) {
      block[i] = MulAdd(splat(weights[(first + i / kColumns) * terms + t]), load(row + i % kColumns * kLanes),
                        block[i]);
    }
  }
  double* const corner = sums.base + first * sums.step + x;
  const std::int64_t step = sums.step;
#pragma GCC unroll 16
  for (int i = 0; i < kCount * kColumns; ++i)
    store(block[i], corner + i / kColumns * step + i % kColumns * kLanes);
}

void combine(const ShiftedRows& rows, const double* weights, const double* bias, const EvenRows& sums) {
  for (std::int64_t x = 0; x < rows.length; x += kColumns * kLanes) {
    std::int64_t k = 0;
    for (; k + kRows <= sums.count; k += kRows) combine_block<kRows>(rows, x, weights, bias, sums, k);
    for (; k < sums.count; ++k) combine_block<1>(rows, x, weights, bias, sums, k);
  }
}

template <int kCount, int kTerms>
HWY_INLINE void correlate_block(const ShiftedRows& rows, std::int64_t t, const EvenRows& others,
                                std::int64_t k, double* products) {
  std::array<Real, kCount * kTerms> block;
#pragma GCC unroll 16
  for (int i = 0; i < kCount * kTerms; ++i) block[i] = splat(0);
  for (std::int64_t x = 0; x < rows.length; x += kLanes) {
#pragma GCC unroll 16
    for (int i = 0; i < kCount * kTerms; ++i) {
      const Real other = load(others.base + (k + i / kTerms) * others.step + x);
      block[i] = MulAdd(other, load(rows.base + rows.offsets[t + i % kTerms] + x), block[i]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kCount * kTerms; ++i) {
    products[(k + i / kTerms) * std::ssize(rows.offsets) + t + i % kTerms] += sum_of(block[i]);
  }
}

// Blocks of 4 and 3 rows make up most kernel sizes without a slow block of 1.
template <int kCount>
HWY_INLINE void correlate_with_all(const ShiftedRows& rows, const EvenRows& others, std::int64_t k,
                                   double* products) {
  const std::int64_t terms = std::ssize(rows.offsets);
  std::int64_t t = 0;
  for (; t + 3 <= terms && (terms - t) % 4 != 0; t += 3)
    correlate_block<kCount, 3>(rows, t, others, k, products);
  for (; t + 4 <= terms; t += 4) correlate_block<kCount, 4>(rows, t, others, k, products);
  for (; t < terms; ++t) correlate_block<kCount, 1>(rows, t, others, k, products);
}

void correlate(const ShiftedRows& rows, const EvenRows& others, double* products) {
  std::int64_t k = 0;
  for (; k + kRows <= others.count; k += kRows) correlate_with_all<kRows>(rows, others, k, products);
  for (; k < others.count; ++k) correlate_with_all<1>(rows, others, k, products);
}

}  // namespace
}  // namespace assay::numeric::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::numeric {

HWY_EXPORT(combine);
HWY_EXPORT(correlate);

void combine_rows(const ShiftedRows& rows, const double* weights, const double* bias, const EvenRows& sums) {
  HWY_DYNAMIC_DISPATCH(combine)(rows, weights, bias, sums);
}

void correlate_rows(const ShiftedRows& rows, const EvenRows& others, double* products) {
  HWY_DYNAMIC_DISPATCH(correlate)(rows, others, products);
}

}  // namespace assay::numeric
#endif
