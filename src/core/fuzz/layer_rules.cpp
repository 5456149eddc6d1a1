// Products, convolutions, pools, resizing and norms.
#include <fmt/format.h>

#include "core/fuzz/rules.h"

namespace assay::fuzz {
namespace {

void times_matrix(Builder& b) {
  const int x = b.operand(2, 4);
  Type type = b.type(x);
  Type other = type;
  const Extent inner = type.shape.back();
  type.shape.back() = b.dice().one_in(2) ? type.shape[type.rank() - 2] : Extent{b.between(1, 17)};
  if (b.dice().one_in(3)) other.shape.resize(2);
  other.shape[other.rank() - 2] = inner;
  other.shape.back() = type.shape.back();
  b.compute({{x, b.exactly(other)}}, type, static_cast<double>(inner.second));
}

// The weight has a row for each column of the result.
void times_weight_plus_bias(Builder& b) {
  const int x = b.operand(2, b.rule().op == "addmm" ? 2 : 4);
  Type type = b.type(x);
  const Extent columns{b.between(1, 17)};
  const Extent inner = std::exchange(type.shape.back(), columns);
  b.compute({{x, b.exactly({type.dtype, {columns, inner}}), b.exactly({type.dtype, {columns}})}}, type);
}

void attending(Builder& b) {
  const int query = b.operand(3, 4);
  const Type type = b.type(query);
  require(b.reach(query) < 100);
  b.compute({{query, b.bounded(type, -2, 2), b.exactly(type)}}, type);
}

struct Window {
  std::int64_t size;
  std::int64_t stride;
  std::int64_t padding;
  bool rounds_up;

  static Window draw(Builder& b, bool may_round_up) {
    const std::int64_t size = b.between(1, 3);
    return {size, b.between(1, 3), b.between(0, size / 2), may_round_up && b.dice().one_in(2)};
  }

  [[nodiscard]] std::int64_t positions(std::int64_t length) const {
    require(length + 2 * padding >= size);
    const std::int64_t count = (length + 2 * padding - size + (rounds_up ? stride - 1 : 0)) / stride + 1;
    return rounds_up && (count - 1) * stride >= length + padding ? count - 1 : count;
  }

  void slide_over_last_two_axes(Shape& shape) const {
    for (auto extent = shape.end() - 2; extent != shape.end(); ++extent)
      *extent = {positions(extent->first), positions(extent->second)};
  }
};

void convolved(Builder& b) {
  const int x = b.operand(4, 4);
  Type type = b.type(x);
  const Extent channels = type.shape[1];
  const Window window = Window::draw(b, false);
  const bool is_depthwise = b.dice().one_in(3);
  type.shape[1] = is_depthwise ? channels : Extent{b.between(1, 9)};
  window.slide_over_last_two_axes(type.shape);
  const int weight = b.exactly(
      {type.dtype, {type.shape[1], is_depthwise ? Extent() : channels, {window.size}, {window.size}}});
  require(!channels.varies());
  const auto options =
      fmt::format("{}, {}, groups={}", window.stride, window.padding, is_depthwise ? channels.first : 1);
  b.compute({{x, weight, b.exactly({type.dtype, {type.shape[1]}})}, {options}}, type);
}

void pooled(Builder& b) {
  const int x = b.operand(3, 4);
  Type type = b.type(x);
  const Window window = Window::draw(b, true);
  window.slide_over_last_two_axes(type.shape);
  const auto options = fmt::format("{}, {}, {}{}", window.size, window.stride, window.padding,
                                   window.rounds_up ? ", ceil_mode=True" : "");
  b.compute({{x}, {options}}, type, static_cast<double>(element_count(b.type(x).shape).second));
}

void resized(Builder& b) {
  const int x = b.operand(4, 4);
  Type type = b.type(x);
  for (int axis = 2; axis < 4; ++axis) {
    if (type.shape[axis].varies() || !b.dice().one_in(4)) type.shape[axis] = {b.between(1, 12)};
  }
  b.compute({{x}, {word(type.shape[2].first), word(type.shape[3].first)}}, type);
}

// With a weight and a bias for each element of one axis.
void normalised(Builder& b) {
  const bool is_by_channel = b.rule().op == "batch_norm" || b.rule().op == "group_norm";
  const int x = b.operand(is_by_channel ? 3 : 1);
  const Type type = b.type(x);
  const Extent channels = is_by_channel ? type.shape[1] : type.shape.back();
  require(!channels.varies() && (!is_by_channel || type.shape.back().first > 1));
  const Type each{type.dtype, {channels}};
  b.compute({{x, b.exactly(each), b.exactly(each)}, {word(channels.first)}}, type);
}

}  // namespace

Rules layer_rules() {
  using enum Yields;
  constexpr double kAny = kAnyGrowth;
  const Rules products{
      {times_matrix, "matmul", "$0 @ $1", kFloats, kSame, kProductOfOperands},
      {times_weight_plus_bias, "linear", "F.linear($0, $1, $2)", kFloats, kSame, kAny},
      {times_weight_plus_bias, "addmm", "torch.addmm($2, $0, $1.T, beta=<1|0|0.5>, alpha=<1|2>)", kFloats,
       kSame, kAny},
  };
  const Rules layers{
      {attending, "scaled_dot_product_attention",
       "F.scaled_dot_product_attention($0, $1, $2<|, is_causal=True|, scale=0.3>)", kFloats},
      {attending, "softmax", "($0 @ $1.mT <* 0.25|/ 3.0|* -0.5|* 1>).softmax(<-1|-1|-2>) @ $2", kFloats,
       kSame, kAny},
      {convolved, "convolution", "F.conv2d($0, $1, $2, #0)", kFloats, kSame, kAny},
      {pooled, "avg_pool2d", "F.avg_pool2d($0, #0<|, count_include_pad=False|, divisor_override=2>)",
       kFloats},
      {pooled, "max_pool2d", "F.max_pool2d($0, #0)", kFloats},
      {pooled, "max_pool2d", "F.max_pool2d($0, #0, return_indices=True)[1]", kFloats, kIndex},
      {resized, "adaptive_avg_pool2d", "F.adaptive_<avg|max>_pool2d($0, (#0, #1))", kFloats},
      {resized, "upsample_nearest2d", "F.interpolate($0, (#0, #1), mode='nearest<|-exact>')", kFloats},
      {resized, "upsample_bilinear2d",
       "F.interpolate($0, (#0, #1), mode='<bilinear|bicubic>', align_corners=<True|False>)", kFloats, kSame,
       2},
      {normalised, "layer_norm", "F.layer_norm($0, (#0,), $1, $2)", kFloats, kSame, kAny},
      {normalised, "rms_norm", "F.rms_norm($0, (#0,), $1, 1e-5) + $2", kFloats, kSame, kAny},
      {normalised, "group_norm", "F.group_norm($0, <1|#0>, $1, $2)", kFloats, kSame, kAny},
      {normalised, "batch_norm", "F.batch_norm($0, None, None, $1, $2, training=True)", kFloats, kSame, kAny},
  };
  return in_families({{Family::kProduct, products}, {Family::kLayer, layers}});
}

}  // namespace assay::fuzz
