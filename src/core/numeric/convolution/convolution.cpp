#include "core/numeric/convolution/convolution.h"

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "core/numeric/convolution/planes.h"
#include "core/numeric/convolution/row_sums.h"
#include "core/numeric/cpu/blocks.h"

namespace assay::numeric {
namespace {

// One group's share of a convolution.
class Group {
 public:
  Group(const Convolution& how, const Tensor& input, const Tensor& weight, const Tensor& output)
      : planes(how, input, weight, output),
        inputs(weight.shape[1]),
        outputs(weight.shape[0] / how.groups),
        input_planes(inputs * std::ssize(planes.phases)) {}

  // Where each (input channel, tap) reads, among the packed input planes.
  std::vector<std::int64_t> input_offsets() const {
    std::vector<std::int64_t> offsets;
    for (std::int64_t c = 0; c < inputs; ++c) {
      for (const Tap& tap : planes.taps)
        offsets.push_back((tap.phase * inputs + c) * planes.size + tap.shift);
    }
    return offsets;
  }

  void pack_input(const Tensor& input, std::int64_t image, std::int64_t group, double* packed) const {
    for (std::int64_t c = 0; c < inputs; ++c) {
      for (std::int64_t phase = 0; phase < std::ssize(planes.phases); ++phase) {
        planes.pack(input, image, group * inputs + c, planes.phases[phase],
                    packed + (phase * inputs + c) * planes.size);
      }
    }
  }

  void pack_output(const Tensor& output, std::int64_t image, std::int64_t first, std::int64_t count,
                   double* packed) const {
    for (std::int64_t k = 0; k < count; ++k) {
      planes.pack(output, image, first + k, planes.whole_output, packed + k * planes.size);
    }
  }

  Planes planes;
  std::int64_t inputs;   // channels
  std::int64_t outputs;  // channels
  std::int64_t input_planes;
};

double& weight_at(const Tensor& weight, std::int64_t k, std::int64_t c, const Tap& tap) {
  return static_cast<double*>(weight.data)[k * weight.strides[0] + c * weight.strides[1] + tap.weight_offset];
}

// Calls visit on each weight of `count` output channels, in row-major order.
template <typename Visit>
void for_each_weight(const Tensor& weight, const Planes& planes, std::int64_t first, std::int64_t count,
                     const Visit& visit) {
  for (std::int64_t k = first; k < first + count; ++k) {
    for (std::int64_t c = 0; c < weight.shape[1]; ++c) {
      for (const Tap& tap : planes.taps) visit(weight_at(weight, k, c, tap));
    }
  }
}

// Calls work(unit, scratch) for each unit. A thread's scratch starts as zeros and is never cleared: every
// unit packs into the same places, so the padding stays as it is.
template <typename Work>
void for_each_unit(std::int64_t units, std::int64_t scratch_size, int threads, const Work& work) {
  const std::int64_t shares = std::clamp<std::int64_t>(threads, 1, units);
  const std::int64_t buffers = scratch_size / cpu::kBlockSize + 1;
  std::vector<cpu::Buffer> scratch(shares * buffers);  // for their alignment
  cpu::parallel_for(shares, threads, [&](std::int64_t share) {
    for (std::int64_t unit = share * units / shares; unit < (share + 1) * units / shares; ++unit) {
      work(unit, scratch[share * buffers].data());
    }
  });
}

std::vector<double> bias_values(const Tensor* bias, std::int64_t channels) {
  std::vector<double> values(channels);
  if (bias == nullptr) return values;
  if (bias->rank != 1 || bias->shape[0] != channels || bias->dtype != DType::kFloat64 ||
      bias->cuda_device >= 0) {
    throw std::invalid_argument("a bias holds one float64 for each output channel, on the CPU");
  }
  for (std::int64_t k = 0; k < channels; ++k)
    values[k] = static_cast<const double*>(bias->data)[k * bias->strides[0]];
  return values;
}

// One phase of the input's gradient is a convolution of the output's gradient with that phase's taps.
struct PhaseFilter {
  std::vector<std::int64_t> offsets;  // for each (output channel, tap)
  std::vector<double> weights;        // for each input channel, one for each offset
};

std::vector<PhaseFilter> phase_filters(const Group& group, const Tensor& weight, std::int64_t groups) {
  std::vector<PhaseFilter> filters(group.planes.phases.size());
  for (std::int64_t k = 0; k < group.outputs; ++k) {
    for (const Tap& tap : group.planes.taps)
      filters[tap.phase].offsets.push_back(k * group.planes.size - tap.shift);
  }
  for (std::int64_t channel = 0; channel < groups * group.inputs; ++channel) {
    const std::int64_t first = channel / group.inputs * group.outputs;
    const std::int64_t c = channel % group.inputs;
    for (std::int64_t k = first; k < first + group.outputs; ++k) {
      for (const Tap& tap : group.planes.taps)
        filters[tap.phase].weights.push_back(weight_at(weight, k, c, tap));
    }
  }
  return filters;
}

}  // namespace

void convolve(const Convolution& how, const Tensor& input, const Tensor& weight, const Tensor* bias,
              const Tensor& output, int threads) {
  const Group group(how, input, weight, output);
  const Planes& planes = group.planes;
  const std::vector<std::int64_t> offsets = group.input_offsets();
  const std::vector<double> biases = bias_values(bias, weight.shape[0]);
  std::vector<double> weights;
  weights.reserve(weight.size());
  for_each_weight(weight, planes, 0, weight.shape[0], [&](double value) { weights.push_back(value); });

  const std::int64_t scratch_size = (group.input_planes + group.outputs) * planes.size;
  for_each_unit(input.shape[0] * how.groups, scratch_size, threads, [&](std::int64_t unit, double* packed) {
    const std::int64_t image = unit / how.groups;
    const std::int64_t first = unit % how.groups * group.outputs;
    double* sums = packed + group.input_planes * planes.size;
    group.pack_input(input, image, unit % how.groups, packed);
    combine_rows({packed, offsets, planes.span(planes.whole_output)}, &weights[first * offsets.size()],
                 &biases[first], {sums, group.outputs, planes.size});
    for (std::int64_t k = 0; k < group.outputs; ++k) {
      planes.unpack(sums + k * planes.size, planes.whole_output, output, image, first + k);
    }
  });
}

void convolve_input_gradient(const Convolution& how, const Tensor& output_gradient, const Tensor& weight,
                             const Tensor& input_gradient, int threads) {
  const Group group(how, input_gradient, weight, output_gradient);
  const Planes& planes = group.planes;
  const std::vector<PhaseFilter> filters = phase_filters(group, weight, how.groups);

  // A tap reads before its plane's start, in the zeros that end the plane before. The first plane is all
  // zeros.
  const std::int64_t scratch_size = (1 + group.outputs + group.inputs) * planes.size;
  for_each_unit(
      input_gradient.shape[0] * how.groups, scratch_size, threads, [&](std::int64_t unit, double* scratch) {
        const std::int64_t image = unit / how.groups;
        const std::int64_t first = unit % how.groups * group.inputs;
        double* packed = scratch + planes.size;
        double* sums = packed + group.outputs * planes.size;
        group.pack_output(output_gradient, image, unit % how.groups * group.outputs, group.outputs, packed);
        for (std::size_t phase = 0; phase < filters.size(); ++phase) {
          const Window& window = planes.phases[phase];
          const PhaseFilter& filter = filters[phase];
          combine_rows({packed + window.start, filter.offsets, planes.span(window)},
                       filter.weights.data() + first * filter.offsets.size(), nullptr,
                       {sums + window.start, group.inputs, planes.size});
          for (std::int64_t c = 0; c < group.inputs; ++c) {
            planes.unpack(sums + c * planes.size, window, input_gradient, image, first + c);
          }
        }
      });
}

void convolve_weight_gradient(const Convolution& how, const Tensor& output_gradient, const Tensor& input,
                              const Tensor& weight_gradient, int threads) {
  const Group group(how, input, weight_gradient, output_gradient);
  const Planes& planes = group.planes;
  const std::vector<std::int64_t> offsets = group.input_offsets();

  // With fewer groups than threads, each group's output channels are shared out too.
  const std::int64_t slices = std::clamp<std::int64_t>(threads / how.groups, 1, group.outputs);
  const std::int64_t most_products = (group.outputs / slices + 1) * std::ssize(offsets);
  const std::int64_t scratch_size =
      (group.input_planes + group.outputs / slices + 1) * planes.size + most_products;
  for_each_unit(how.groups * slices, scratch_size, threads, [&](std::int64_t unit, double* packed) {
    const std::int64_t first = unit * group.outputs / slices;
    const std::int64_t count = (unit + 1) * group.outputs / slices - first;
    double* gradients = packed + group.input_planes * planes.size;
    double* products = packed + scratch_size - most_products;
    std::fill_n(products, most_products, 0.0);
    for (std::int64_t image = 0; image < input.shape[0]; ++image) {
      group.pack_input(input, image, unit / slices, packed);
      group.pack_output(output_gradient, image, first, count, gradients);
      correlate_rows({packed, offsets, planes.span(planes.whole_output)}, {gradients, count, planes.size},
                     products);
    }
    for_each_weight(weight_gradient, planes, first, count, [&](double& value) { value = *products++; });
  });
}

}  // namespace assay::numeric
