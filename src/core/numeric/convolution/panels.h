// The inner loops of a convolution: copying channels into and out of panels, and one matrix product.
//
// A panel is a list of positions (pixels, or a filter's terms). Each holds one value for each of kPanelWidth
// channels, side by side, so vectors are full however small the image is and whatever the stride.
#pragma once

#include <cstdint>
#include <span>

namespace assay::numeric::convolution {

inline constexpr std::int64_t kPanelWidth = 8;  // a cache line, and a multiple of every vector length

using Offsets = std::span<const std::int64_t>;

struct Panels {
  double* panel(std::int64_t index) const { return first + index * step; }
  Panels from(std::int64_t position) const { return {first + position * kPanelWidth, count, step}; }

  double* first;
  std::int64_t count;
  std::int64_t step;
};

// Where the channels of one panel start in a tensor.
struct PanelChannels {
  double* first;
  std::int64_t count;  // at most kPanelWidth
  std::int64_t step;
};

// The offsets of the same positions within a channel of a tensor, and within a panel.
struct Places {
  Offsets in_tensor;
  Offsets in_panel;
  bool consecutive;  // in the tensor
};

void pack_panel(const PanelChannels& from, const Places& places, double* panel);
void unpack_panel(const double* panel, const Places& places, const PanelChannels& to);

// The matrix whose element (i, j) lies at base + rows[i] + columns[j]. So the windows of an image form a
// matrix without being copied, and swapping the two lists transposes it.
struct OffsetMatrix {
  const double* base;
  Offsets rows;
  Offsets columns;
  bool wide;  // an element is a whole position, with a value for each channel, rather than one for them all
};

// In each panel, product[i] = bias + the sum over j of left(i, j) * right[j]. A panel of `bias` has one
// position. With no `bias`, the sums are added to the product.
void multiply(const OffsetMatrix& left, const Panels& right, const Panels* bias, const Panels& product);

}  // namespace assay::numeric::convolution
