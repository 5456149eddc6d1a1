// The layout that turns a convolution into sums of shifted rows.
//
// A channel of the input is padded with zeros and split into one plane for each phase of the stride. All
// planes, the output's too, share one width. Each kernel tap then reads a single plane at a fixed offset from
// the output's own position, so one flat loop covers a whole image however narrow it is. The few columns
// past the output's width are computed and dropped.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/numeric/convolution/convolution.h"

namespace assay::numeric {

struct Tap {
  std::int64_t phase;
  std::int64_t shift;          // of the input position from the output position, within a plane
  std::int64_t weight_offset;  // from the kernel's first tap, in the weight tensor
};

// Which elements of one channel of a tensor a plane holds.
struct Window {
  std::array<std::int64_t, 2> count;
  std::array<std::int64_t, 2> first;  // in the tensor
  std::array<std::int64_t, 2> step;   // in the tensor
  std::int64_t start;                 // in the plane
};

class Planes {
 public:
  // Checks that the shapes fit together.
  Planes(const Convolution& how, const Tensor& input, const Tensor& weight, const Tensor& output);

  // Positions from a window's start to its last element.
  std::int64_t span(const Window& window) const;

  void pack(const Tensor& tensor, std::int64_t image, std::int64_t channel, const Window& window,
            double* plane) const;
  void unpack(const double* plane, const Window& window, const Tensor& tensor, std::int64_t image,
              std::int64_t channel) const;

  std::int64_t width = 0;
  std::int64_t size = 0;       // from one plane to the next
  std::vector<Window> phases;  // of the input
  Window whole_output{};
  std::vector<Tap> taps;  // in row-major order
};

}  // namespace assay::numeric
