#include "core/judge/op_model.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>

namespace assay::judge {
namespace {

// Word lists, with a space on each side of every word.
constexpr std::string_view kMoves =
    " clone cat stack constant_pad_nd index _unsafe_index index_select embedding gather take masked_select"
    " slice_scatter select_scatter diagonal_scatter as_strided_scatter slice_backward select_backward scatter"
    " index_copy masked_scatter where roll repeat flip rev tril triu im2col pixel_shuffle pixel_unshuffle"
    " channel_shuffle reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d"
    " replication_pad3d lift_fresh_copy relu neg abs sign sgn maximum minimum max min amax amin aminmax "
    "argmax"
    " argmin cummax cummin max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d"
    " adaptive_max_pool3d _low_memory_max_pool_with_offsets upsample_nearest1d upsample_nearest2d"
    " upsample_nearest3d _unsafe_masked_index inductor_force_stride_order zeros zeros_like zero new_zeros"
    " nonzero searchsorted bucketize any all isnan isinf signbit ";
constexpr std::string_view kExtremes = " amax amin aminmax max min prepare_softmax_online ";
constexpr std::string_view kRankings = " sort topk kthvalue median nanmedian mode ";
constexpr std::string_view kRoundedOnce =
    " add sub rsub mul div true_divide reciprocal sqrt fma copy _to_copy convert_element_type device_put full"
    " full_like new_full ones ones_like new_ones fill scalar_tensor masked_fill index_fill arange iota eq ne"
    " lt le gt ge clamp clamp_min clamp_max hardtanh hardtanh_backward threshold threshold_backward "
    "leaky_relu"
    " leaky_relu_backward floor ceil round trunc frac floor_divide remainder fmod copysign nan_to_num"
    " native_dropout native_dropout_backward logical_not logical_and logical_or logical_xor ";
// Elementwise, though PyTorch does not tag them so.
constexpr std::string_view kFunctions =
    " gelu gelu_backward hardswish hardswish_backward hardsigmoid hardsigmoid_backward elu_backward glu"
    " glu_backward log_sigmoid_forward log_sigmoid_backward mish_backward softplus_backward linspace lerp"
    " addcmul addcdiv pow exp sigmoid tanh ";
constexpr std::string_view kProducts =
    " mm bmm addmm baddbmm addbmm mv addmv dot _addmm_activation _scaled_mm ";
constexpr std::string_view kCancelling =
    " gelu _log_softmax log_softmax log_sigmoid_forward log_sigmoid softplus mish cross_entropy_loss"
    " binary_cross_entropy binary_cross_entropy_with_logits ";

bool listed(std::string_view list, std::string_view name) {
  return list.find(" " + std::string(name) + " ") != std::string_view::npos;
}

bool mentions(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

double elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<>());
}

double extent(const Shape& shape, std::size_t axis) {
  return axis < shape.size() ? static_cast<double>(std::max<std::int64_t>(shape[axis], 1)) : 1;
}

double longest_axis(const std::vector<Shape>& shapes) {
  std::int64_t longest = 1;
  for (const Shape& shape : shapes) {
    for (const std::int64_t length : shape) longest = std::max(longest, length);
  }
  return static_cast<double>(longest);
}

// How many elements of the largest tensor fall on one of the smallest result.
double reduction_ratio(const std::vector<Shape>& inputs, const std::vector<Shape>& outputs) {
  double largest = 1;
  for (const Shape& shape : inputs) largest = std::max(largest, elements(shape));
  double smallest = largest;
  for (const Shape& shape : outputs) {
    if (elements(shape) > 0) smallest = std::min(smallest, elements(shape));
  }
  return largest / smallest;
}

double convolution_terms(std::string_view name, const std::vector<Shape>& inputs) {
  const bool backward = mentions(name, "backward") && inputs.size() > 2;
  const Shape& weight = inputs[backward ? 2 : 1];
  const double taps = elements(weight) / std::min(extent(weight, 0), extent(weight, 1));
  // A weight's gradient sums over the batch and every position.
  if (backward) return std::max(taps, elements(inputs[0]) / extent(inputs[0], 1));
  return elements(weight) / extent(weight, 0);
}

// In-place and foreach forms do the same arithmetic.
std::string_view plain_name(std::string_view name) {
  if (name.starts_with("_foreach_")) name.remove_prefix(std::string_view("_foreach_").size());
  if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
  return name;
}

}  // namespace

OpModel model_of(std::string_view name, bool pointwise, const std::vector<Shape>& inputs,
                 const std::vector<Shape>& outputs) {
  name = plain_name(name);
  const bool cancels = listed(kCancelling, name);
  const bool takes_extreme = listed(kExtremes, name);
  if (listed(kMoves, name)) return {.kind = OpKind::kMove, .takes_extreme = takes_extreme};
  if (listed(kRankings, name)) return {OpKind::kRanking};
  if (listed(kRoundedOnce, name)) return {OpKind::kRounded};
  if (pointwise || listed(kFunctions, name)) return {OpKind::kFunction, 1, cancels};
  if (listed(kProducts, name) && inputs.size() > 1) {
    const Shape& left = inputs[name == "_scaled_mm" ? 0 : inputs.size() - 2];
    return {.kind = OpKind::kProduct, .terms = extent(left, left.size() - 1), .drifts = true};
  }
  if (mentions(name, "convolution") && inputs.size() > 1) {
    return {.kind = OpKind::kConvolution, .terms = convolution_terms(name, inputs), .drifts = true};
  }
  if (mentions(name, "attention")) return {OpKind::kAttention, longest_axis(inputs)};
  // A recurrent layer carries its rounded state through every step, as attention does its probabilities.
  if (mentions(name, "rnn"))
    return {
        .kind = OpKind::kAttention, .terms = elements(inputs.empty() ? Shape{} : inputs[0]), .drifts = true};
  if (mentions(name, "upsample") || mentions(name, "grid_sampler")) {
    return {OpKind::kResample, std::max(longest_axis(inputs), longest_axis(outputs))};
  }
  const bool scatters = mentions(name, "index_put") || mentions(name, "scatter") || name == "index_add";
  const bool normalises = (mentions(name, "_norm") || mentions(name, "softmax") || name.starts_with("var")) &&
                          !mentions(name, "backward");
  // Softmax and scans keep their shape, so the ratio of sizes does not show their sums.
  const double ratio = reduction_ratio(inputs, outputs);
  return {OpKind::kSum, ratio > 1 ? ratio : longest_axis(inputs), cancels, scatters, !normalises,
          takes_extreme};
}

OpModel loosest(const OpModel& a, const OpModel& b) {
  return {std::max(a.kind, b.kind), std::max(a.terms, b.terms), a.cancels || b.cancels,
          a.scatters || b.scatters, a.drifts || b.drifts,       a.takes_extreme || b.takes_extreme};
}

}  // namespace assay::judge
