#include "core/numeric/convolution/planes.h"

#include <algorithm>
#include <stdexcept>

#include "core/numeric/convolution/row_sums.h"

namespace assay::numeric {
namespace {

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

bool shapes_fit(const Convolution& how, const Tensor& input, const Tensor& weight, const Tensor& output) {
  for (const Tensor* tensor : {&input, &weight, &output}) {
    if (tensor->rank != 4 || tensor->dtype != DType::kFloat64 || tensor->cuda_device >= 0 ||
        tensor->size() == 0)
      return false;
  }
  for (int axis = 0; axis < 2; ++axis) {
    if (how.stride[axis] < 1 || how.dilation[axis] < 1 || how.padding[axis] < 0) return false;
    const std::int64_t room =
        input.shape[2 + axis] + 2 * how.padding[axis] - (weight.shape[2 + axis] - 1) * how.dilation[axis] - 1;
    if (room < 0 || output.shape[2 + axis] != room / how.stride[axis] + 1) return false;
  }
  return how.groups > 0 && input.shape[1] == weight.shape[1] * how.groups &&
         weight.shape[0] % how.groups == 0 && output.shape[1] == weight.shape[0] &&
         output.shape[0] == input.shape[0];
}

// Rows of doubles, somewhere in memory.
struct Grid {
  double* first;
  std::int64_t row_step;
  std::int64_t column_step;
};

Grid grid_of(const Tensor& tensor, std::int64_t image, std::int64_t channel, const Window& window) {
  const auto& strides = tensor.strides;
  return {static_cast<double*>(tensor.data) + image * strides[0] + channel * strides[1] +
              window.first[0] * strides[2] + window.first[1] * strides[3],
          window.step[0] * strides[2], window.step[1] * strides[3]};
}

void copy_grid(Grid from, Grid to, std::array<std::int64_t, 2> count) {
  // Short rows are not worth a call to memcpy.
  const bool whole_rows = from.column_step == 1 && to.column_step == 1 && count[1] >= 12;
  for (std::int64_t row = 0; row < count[0]; ++row) {
    const double* source = from.first + row * from.row_step;
    double* target = to.first + row * to.row_step;
    if (whole_rows) {
      std::copy_n(source, count[1], target);
    } else {
      for (std::int64_t i = 0; i < count[1]; ++i) target[i * to.column_step] = source[i * from.column_step];
    }
  }
}

}  // namespace

Planes::Planes(const Convolution& how, const Tensor& input, const Tensor& weight, const Tensor& output) {
  if (!shapes_fit(how, input, weight, output)) {
    throw std::invalid_argument(
        "a convolution takes non-empty 4-D float64 CPU tensors whose shapes fit together");
  }
  const auto extent = [&](int axis) {
    const std::int64_t reach = (weight.shape[2 + axis] - 1) * how.dilation[axis] / how.stride[axis];
    return std::max(output.shape[2 + axis] + reach,
                    divide_up(input.shape[2 + axis] + how.padding[axis], how.stride[axis]));
  };
  width = extent(1);
  size = (divide_up(extent(0) * width, kRowTile) + 1) * kRowTile;
  whole_output = {.count = {output.shape[2], output.shape[3]}, .first = {0, 0}, .step = {1, 1}, .start = 0};

  for (std::int64_t phase = 0; phase < how.stride[0] * how.stride[1]; ++phase) {
    const std::array remainder{phase / how.stride[1], phase % how.stride[1]};
    Window window{.step = how.stride};
    for (int axis = 0; axis < 2; ++axis) {
      const std::int64_t padded = divide_up(how.padding[axis] - remainder[axis], how.stride[axis]);
      window.first[axis] = padded * how.stride[axis] + remainder[axis] - how.padding[axis];
      window.count[axis] = divide_up(input.shape[2 + axis] - window.first[axis], how.stride[axis]);
      window.start = window.start * width + padded;
    }
    phases.push_back(window);
  }

  for (std::int64_t r = 0; r < weight.shape[2]; ++r) {
    for (std::int64_t s = 0; s < weight.shape[3]; ++s) {
      const std::int64_t down = r * how.dilation[0];
      const std::int64_t across = s * how.dilation[1];
      taps.push_back({.phase = down % how.stride[0] * how.stride[1] + across % how.stride[1],
                      .shift = down / how.stride[0] * width + across / how.stride[1],
                      .weight_offset = r * weight.strides[2] + s * weight.strides[3]});
    }
  }
}

std::int64_t Planes::span(const Window& window) const {
  return window.count[0] == 0 || window.count[1] == 0 ? 0 : (window.count[0] - 1) * width + window.count[1];
}

void Planes::pack(const Tensor& tensor, std::int64_t image, std::int64_t channel, const Window& window,
                  double* plane) const {
  copy_grid(grid_of(tensor, image, channel, window), {plane + window.start, width, 1}, window.count);
}

void Planes::unpack(const double* plane, const Window& window, const Tensor& tensor, std::int64_t image,
                    std::int64_t channel) const {
  copy_grid({const_cast<double*>(plane) + window.start, width, 1}, grid_of(tensor, image, channel, window),
            window.count);
}

}  // namespace assay::numeric
