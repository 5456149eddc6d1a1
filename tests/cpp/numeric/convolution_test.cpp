// The convolution against its definition, on every instruction set that this processor has.
#include "core/numeric/convolution/convolution.h"

#include <algorithm>
#include <random>
#include <vector>

#include "numeric/instruction_sets.h"

namespace assay::numeric::convolution {
namespace {

// Small whole numbers, whose sums are exact in any order.
struct DrawnImages {
  DrawnImages(std::array<std::int64_t, 4> shape, std::mt19937& random) {
    const auto [n, c, h, w] = shape;
    values.resize(n * c * h * w);
    std::ranges::generate(values, [&] { return static_cast<double>(random() % 9) - 4; });
    tensor = {.data = values.data(), .rank = 4, .shape = {n, c, h, w}, .strides = {c * h * w, h * w, w, 1}};
    if (random() % 2 == 0) tensor.strides = {c * h * w, 1, w * c, c};
  }

  std::int64_t offset(std::int64_t n, std::int64_t c, std::int64_t y, std::int64_t x) const {
    return n * tensor.strides[0] + c * tensor.strides[1] + y * tensor.strides[2] + x * tensor.strides[3];
  }

  std::vector<double> values;
  Tensor tensor;
};

// Calls visit with the offsets in the input, the weight and the output of each product.
template <typename Visit>
void for_each_product(const Convolution& how, const DrawnImages& input, const DrawnImages& weight,
                      const DrawnImages& output, const Visit& visit) {
  const auto& filter = weight.tensor.shape;
  const auto& out = output.tensor.shape;
  for (std::int64_t i = 0; i < weight.tensor.size(); ++i) {
    const std::int64_t s = i % filter[3];
    const std::int64_t r = i / filter[3] % filter[2];
    const std::int64_t c = i / filter[3] / filter[2] % filter[1];
    const std::int64_t k = i / filter[3] / filter[2] / filter[1];
    const std::int64_t channel = k / (filter[0] / how.groups) * filter[1] + c;
    for (std::int64_t j = 0; j < out[0] * out[2] * out[3]; ++j) {
      const std::int64_t q = j % out[3];
      const std::int64_t p = j / out[3] % out[2];
      const std::int64_t n = j / out[3] / out[2];
      const std::int64_t y = p * how.stride[0] - how.padding[0] + r * how.dilation[0];
      const std::int64_t x = q * how.stride[1] - how.padding[1] + s * how.dilation[1];
      if (y >= 0 && y < input.tensor.shape[2] && x >= 0 && x < input.tensor.shape[3])
        visit(input.offset(n, channel, y, x), weight.offset(k, c, r, s), output.offset(n, k, p, q));
    }
  }
}

using ConvolutionKernels = OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, ConvolutionKernels, instruction_sets(), instruction_set_name);

TEST_P(ConvolutionKernels, FollowTheDefinition) {
  std::mt19937 random(1);
  const auto up_to = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random() % most); };
  // Groups, and each one's inputs and outputs.
  const std::vector<std::array<std::int64_t, 3>> groupings{{19, 1, 1}, {8, 2, 3}, {2, 8, 1}, {1, 2, 21}};
  for (std::size_t round = 0; round < 24; ++round) {
    const auto [groups, inputs, outputs] = groupings[round % groupings.size()];
    const Convolution how{{up_to(3), up_to(2)}, {up_to(4) - 1, up_to(2) - 1}, {up_to(2), up_to(2)}, groups};
    const std::array taps{up_to(3), up_to(3)};
    const std::array size{4 + up_to(90), 4 + up_to(12)};  // some are taller than a band
    const auto extent = [&](int i) {
      return (size[i] + 2 * how.padding[i] - (taps[i] - 1) * how.dilation[i] - 1) / how.stride[i] + 1;
    };
    const std::int64_t images = up_to(2);
    DrawnImages input({images, groups * inputs, size[0], size[1]}, random);
    DrawnImages weight({groups * outputs, inputs, taps[0], taps[1]}, random);
    DrawnImages output({images, groups * outputs, extent(0), extent(1)}, random);

    // `output` also serves as its own gradient.
    std::vector<double> sums(output.values.size());
    std::vector<double> input_sums(input.values.size());
    std::vector<double> weight_sums(weight.values.size());
    for_each_product(how, input, weight, output, [&](std::int64_t x, std::int64_t w, std::int64_t y) {
      sums[y] += input.values[x] * weight.values[w];
      input_sums[x] += output.values[y] * weight.values[w];
      weight_sums[w] += output.values[y] * input.values[x];
    });

    std::vector<double> result;
    const auto result_like = [&](Tensor tensor) {
      result.assign(tensor.size(), 0.5);
      tensor.data = result.data();
      return tensor;
    };
    const int threads = static_cast<int>(up_to(3));
    forward(how, input.tensor, weight.tensor, nullptr, result_like(output.tensor), threads);
    ASSERT_EQ(result, sums) << "round " << round;
    input_gradient(how, output.tensor, weight.tensor, result_like(input.tensor), threads);
    ASSERT_EQ(result, input_sums) << "round " << round;
    weight_gradient(how, output.tensor, input.tensor, result_like(weight.tensor), threads);
    ASSERT_EQ(result, weight_sums) << "round " << round;
  }
}

}  // namespace
}  // namespace assay::numeric::convolution
