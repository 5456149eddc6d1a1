#include "core/numeric/convolution/panels.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/numeric/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/convolution/panels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace assay::numeric::convolution::HWY_NAMESPACE {
namespace {

#include "core/numeric/cpu/vectors-inl.h"

constexpr std::int64_t kPrefetchDistance = 64;  // positions

// An array of vectors stays in registers only if every loop over it is unrolled.
using Square = std::array<Real, kLanes>;

HWY_INLINE void transpose([[maybe_unused]] Square& square) {
#if HWY_TARGET != HWY_SCALAR
  HWY_UNROLL(16)
  for (int round = 1; round < kLanes; round *= 2) {
    Square dealt;
    HWY_UNROLL(16)
    for (int i = 0; i < kLanes / 2; ++i) {
      dealt[i] = hn::ConcatEven(Reals(), square[2 * i + 1], square[2 * i]);
      dealt[i + kLanes / 2] = hn::ConcatOdd(Reals(), square[2 * i + 1], square[2 * i]);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kLanes; ++i) square[i] = dealt[i];
  }
#endif
}

// Copies to the panel if kPack, and from it otherwise. Whole vectors of channels move as they are if the
// tensor is channels-last, and as transposed squares if it is contiguous. The rest move one by one.
template <bool kPack>
HWY_INLINE void copy_panel(PanelChannels channels, Places places, double* panel) {
  const std::int64_t count = std::ssize(places.in_panel);
  const auto in_tensor = [&](std::int64_t i, std::int64_t c) {
    return channels.first + places.in_tensor[i] + c * channels.step;
  };
  const auto in_panel = [&](std::int64_t i, std::int64_t c) { return panel + places.in_panel[i] + c; };
  // The processor is slow to foresee many short streams, or steps as long as those between channels-last
  // pixels.
  const auto prefetch = [&](std::int64_t i, std::int64_t c) {
    hwy::Prefetch(in_tensor(std::min(i + kPrefetchDistance, count - 1), c));
  };

  std::int64_t c = 0;
  for (; channels.step == 1 && c + kLanes <= channels.count; c += kLanes) {
    for (std::int64_t i = 0; i < count; ++i) {
      prefetch(i, c);
      store(load(kPack ? in_tensor(i, c) : in_panel(i, c)), kPack ? in_panel(i, c) : in_tensor(i, c));
    }
  }
  for (; places.consecutive && count >= kLanes && c + kLanes <= channels.count; c += kLanes) {
    for (std::int64_t next = 0; next < count; next += kLanes) {
      const std::int64_t i = std::min(next, count - kLanes);  // the last two squares may overlap
      Square square;
      HWY_UNROLL(16)
      for (int k = 0; k < kLanes; ++k) {
        prefetch(i, c + k);
        square[k] = load(kPack ? in_tensor(i, c + k) : in_panel(i + k, c));
      }
      transpose(square);
      HWY_UNROLL(16)
      for (int k = 0; k < kLanes; ++k) {
        store(square[k], kPack ? in_panel(i + k, c) : in_tensor(i, c + k));
      }
    }
  }
  for (std::int64_t i = 0; c < channels.count && i < count; ++i) {
    HWY_UNROLL(16)
    for (int k = 0; k < kPanelWidth; ++k) {
      if (k >= c && k < channels.count)
        *(kPack ? in_panel(i, k) : in_tensor(i, k)) = *(kPack ? in_tensor(i, k) : in_panel(i, k));
    }
  }
}

void pack(const PanelChannels& from, const Places& places, double* panel) {
  copy_panel<true>(from, places, panel);
}

void unpack(const double* panel, const Places& places, const PanelChannels& to) {
  copy_panel<false>(to, places, const_cast<double*>(panel));
}

// The arguments of `multiply`.
struct Multiplication {
  OffsetMatrix left;
  Panels right;
  const Panels* bias;
  Panels product;
};

// One vector from each of kRows rows of kPanels panels of the product.
template <bool kWide, int kRows, int kPanels>
HWY_INLINE void multiply_block(const Multiplication& work, std::int64_t row, std::int64_t panel,
                               std::int64_t lane) {
  const Panels product = work.product.from(row);
  const auto result = [&](int i, int p) { return product.from(i).panel(panel + p) + lane; };
  std::array<const double*, kRows> rows;
  std::array<std::array<Real, kPanels>, kRows> sums;
  HWY_UNROLL(16)
  for (int i = 0; i < kRows; ++i) {
    rows[i] = work.left.base + work.left.rows[row + i] + (kWide ? lane : 0);
    HWY_UNROLL(16)
    for (int p = 0; p < kPanels; ++p) {
      sums[i][p] = load(work.bias != nullptr ? work.bias->panel(panel + p) + lane : result(i, p));
    }
  }
  const double* right = work.right.panel(panel) + lane;
  const std::int64_t right_step = work.right.step;
  for (const std::int64_t column : work.left.columns) {
    std::array<Real, kPanels> factors;
    HWY_UNROLL(16)
    for (int p = 0; p < kPanels; ++p) factors[p] = load(right + p * right_step);
    HWY_UNROLL(16)
    for (int i = 0; i < kRows; ++i) {
      const Real element = kWide ? load(rows[i] + column) : splat(rows[i][column]);
      if (kWide && kPanels > 1) HWY_FENCE;  // or GCC loads the element again for each panel
      HWY_UNROLL(16)
      for (int p = 0; p < kPanels; ++p) sums[i][p] = MulAdd(element, factors[p], sums[i][p]);
    }
    right += kPanelWidth;
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kRows; ++i) {
    HWY_UNROLL(16)
    for (int p = 0; p < kPanels; ++p) store(sums[i][p], result(i, p));
  }
}

// Blocks of 7 and 9 rows add up to most filters and to any 48 pixels or more, without slow blocks of 1.
template <bool kWide, int kPanels>
HWY_NOINLINE void multiply_strip(const Multiplication& work, std::int64_t panel) {
  const std::int64_t rows = std::ssize(work.left.rows);
  for (std::int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    std::int64_t row = 0;
    for (; row + 7 <= rows && (rows - row) % 9 != 0; row += 7)
      multiply_block<kWide, 7, kPanels>(work, row, panel, lane);
    for (; row + 9 <= rows; row += 9) multiply_block<kWide, 9, kPanels>(work, row, panel, lane);
    for (; row < rows; ++row) multiply_block<kWide, 1, kPanels>(work, row, panel, lane);
  }
}

template <bool kWide>
void multiply_panels(const Multiplication& work) {
  constexpr int kPanels = HWY_TARGET == HWY_AVX2 ? 1 : 2;  // as many as the registers hold
  std::int64_t panel = 0;
  for (; panel + kPanels <= work.product.count; panel += kPanels) multiply_strip<kWide, kPanels>(work, panel);
  if (panel < work.product.count) multiply_strip<kWide, 1>(work, panel);
}

void multiply_all(const OffsetMatrix& left, const Panels& right, const Panels* bias, const Panels& product) {
  (left.wide ? multiply_panels<true> : multiply_panels<false>)({left, right, bias, product});
}

}  // namespace
}  // namespace assay::numeric::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::numeric::convolution {

HWY_EXPORT(pack);
HWY_EXPORT(unpack);
HWY_EXPORT(multiply_all);

void pack_panel(const PanelChannels& from, const Places& places, double* panel) {
  HWY_DYNAMIC_DISPATCH(pack)(from, places, panel);
}

void unpack_panel(const double* panel, const Places& places, const PanelChannels& to) {
  HWY_DYNAMIC_DISPATCH(unpack)(panel, places, to);
}

void multiply(const OffsetMatrix& left, const Panels& right, const Panels* bias, const Panels& product) {
  HWY_DYNAMIC_DISPATCH(multiply_all)(left, right, bias, product);
}

}  // namespace assay::numeric::convolution
#endif
