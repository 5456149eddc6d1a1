// 2-D convolution in float64 on the CPU. PyTorch's own runs one matrix product for each group, which makes
// depthwise and grouped layers the slowest part of a float64 step.
//
// Tensors are laid out as PyTorch's are, with any strides: input [N, C, H, W], weight [K, C / groups, R, S],
// output [N, K, P, Q]. Shapes that do not fit together throw std::invalid_argument.
//
// The gradients multiply some values by padding. So an infinite or NaN weight can spread NaN further in the
// input gradient than PyTorch's does, and such an input can do so in the weight gradient.
#pragma once

#include <array>

#include "core/numeric/tensor.h"

namespace assay::numeric {

// Each pair is {along the height, along the width}.
struct Convolution {
  std::array<std::int64_t, 2> stride{1, 1};
  std::array<std::int64_t, 2> padding{0, 0};
  std::array<std::int64_t, 2> dilation{1, 1};
  std::int64_t groups = 1;
};

// Each writes its last tensor. `bias` may be null.
void convolve(const Convolution& how, const Tensor& input, const Tensor& weight, const Tensor* bias,
              const Tensor& output, int threads);
void convolve_input_gradient(const Convolution& how, const Tensor& output_gradient, const Tensor& weight,
                             const Tensor& input_gradient, int threads);
void convolve_weight_gradient(const Convolution& how, const Tensor& output_gradient, const Tensor& input,
                              const Tensor& weight_gradient, int threads);

}  // namespace assay::numeric
