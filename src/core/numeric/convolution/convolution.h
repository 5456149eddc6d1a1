// 2-D convolution in float64 on the CPU. PyTorch's own runs one matrix product for each group, which makes
// depthwise and grouped layers the slowest part of a float64 step.
//
// Tensors are laid out as PyTorch's are, with any strides: input [N, C, H, W], weight [K, C / groups, R, S],
// output [N, K, P, Q]. Shapes that do not fit together throw std::invalid_argument.
//
// The input's gradient multiplies weights by padding, so an infinite or NaN weight can spread NaN further in
// it than in PyTorch's.
#pragma once

#include <array>

#include "core/numeric/tensor.h"

namespace assay::numeric::convolution {

// Each pair is {along the height, along the width}.
struct Convolution {
  std::array<std::int64_t, 2> stride{1, 1};
  std::array<std::int64_t, 2> padding{0, 0};
  std::array<std::int64_t, 2> dilation{1, 1};
  std::int64_t groups = 1;
};

// Each writes its last tensor. `bias` may be null.
void forward(const Convolution& how, const Tensor& input, const Tensor& weight, const Tensor* bias,
             const Tensor& output, int threads);
void input_gradient(const Convolution& how, const Tensor& output_gradient, const Tensor& weight,
                    const Tensor& gradient, int threads);
void weight_gradient(const Convolution& how, const Tensor& output_gradient, const Tensor& input,
                     const Tensor& gradient, int threads);

}  // namespace assay::numeric::convolution
