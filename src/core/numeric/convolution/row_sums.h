// The two inner loops of a convolution. Both work on rows that start at given offsets from one address.
#pragma once

#include <cstdint>
#include <span>

namespace assay::numeric {

// The loops run on to the next multiple of this, at most.
inline constexpr std::int64_t kRowTile = 32;

struct ShiftedRows {
  const double* base;
  std::span<const std::int64_t> offsets;
  std::int64_t length;
};

// `count` rows, each `step` after the last.
struct EvenRows {
  double* base;
  std::int64_t count;
  std::int64_t step;
};

// sums[k][x] = bias[k] + the sum over t of weights[k][t] * rows[t][x]. `bias` may be null.
void combine_rows(const ShiftedRows& rows, const double* weights, const double* bias, const EvenRows& sums);

// products[k][t] += the sum over x of others[k][x] * rows[t][x]. `others` holds zeros past the length.
void correlate_rows(const ShiftedRows& rows, const EvenRows& others, double* products);

}  // namespace assay::numeric
