// Arithmetic with broadcasting and promotion, casts and constants.
#include "core/fuzz/rules.h"

namespace assay::fuzz {
namespace {

void on_one(Builder& b) {
  const int x = b.operand();
  b.compute({{x}}, b.type(x));
}

void on_two(Builder& b) {
  int x = b.operand();
  int y = b.partner(b.type(x).shape, b.rule().takes, b.type(x).dtype);
  const Type result{promoted(b.type(x), b.type(y)), b.type(x).shape};
  if (b.dice().one_in(2)) std::swap(x, y);
  b.compute({{x, y}}, result);
}

void on_three_alike(Builder& b) {
  const int x = b.operand();
  const Type type = b.type(x);
  b.compute({{x, b.partner(type.shape, only(type.dtype), type.dtype),
              b.partner(type.shape, only(type.dtype), type.dtype)}},
            type);
}

void by_divisor(Builder& b) {
  const int x = b.operand();
  const Dtype dtype = b.dice().one_in(2) ? b.type(x).dtype : b.any_dtype(b.rule().takes);
  const int y = b.bounded({dtype, b.type(x).shape}, -9, 10, true);
  b.compute({{x, y}}, {promoted(b.type(x), b.type(y)), b.type(x).shape});
}

void by_shift(Builder& b) {
  const int x = b.operand();
  b.compute({{x, b.bounded(b.type(x), 0, 8)}}, b.type(x));
}

void under_mask(Builder& b) {
  const int x = b.operand();
  b.compute({{x, b.partner(b.type(x).shape, kBools, Dtype::kBool)}}, b.type(x));
}

void between_two(Builder& b) {
  const int x = b.operand();
  const Type type = b.type(x);
  const int y = b.partner(type.shape, kAnyDtype, type.dtype);
  b.compute({{x, y, b.partner(type.shape, kBools, Dtype::kBool)}}, {promoted(type, b.type(y)), type.shape});
}

void to_other_dtype(Builder& b) {
  const int x = b.operand();
  const Dtype from = b.type(x).dtype;
  const Dtype to = b.any_dtype(kAnyDtype & ~only(from));
  // A float that does not fit has no defined integer.
  if (is_in(from, kFloats) && is_in(to, kIntegers)) require(b.reach(x) < -domain_of(to).lowest / 2);
  b.compute({{x}, {torch_name(to)}}, {to, b.type(x).shape});
}

void like_operand(Builder& b) {
  const int x = b.operand();
  const Dtype dtype = b.dice().one_in(2) ? b.type(x).dtype : b.any_dtype(b.rule().takes);
  b.compute({{x}, {torch_name(dtype)}}, {dtype, b.type(x).shape});
}

void along_last_axis(Builder& b) {
  const int x = b.operand(1);
  const Extent length = b.type(x).shape.back();
  const Dtype dtype = b.any_dtype(b.rule().takes);
  require(b.rule().growth * static_cast<double>(length.second) <= domain_of(dtype).largest);
  b.compute({{x}, {torch_name(dtype)}}, {dtype, {length}}, static_cast<double>(length.second));
}

}  // namespace

Rules pointwise_rules() {
  using enum Yields;
  constexpr double kAny = kAnyGrowth;
  constexpr double kProduct = kProductOfOperands;
  const Rules arithmetic{
      {on_two, "add", "$0 + $1", kAnyDtype, kSame, 2},
      {on_two, "add", "torch.add($0, $1, alpha=<0|2|3>)", kNumbers, kSame, 4},
      {on_two, "sub", "$0 - $1", kNumbers, kSame, 2},
      {on_two, "mul", "$0 * $1", kAnyDtype, kSame, kProduct},
      {on_two, "div", "$0 / $1", kAnyDtype, kFloat, kAny},
      {on_two, "maximum", "torch.<maximum|minimum>($0, $1)"},
      {on_two, "fmax", "torch.<fmax|fmin>($0, $1)", kNumbers},
      {on_two, "lt", "$0.<lt|le|gt|ge>($1)", kAnyDtype, kBool},
      {on_two, "eq", "$0 <==|!=> $1", kAnyDtype, kBool},
      {on_two, "logical_and", "torch.logical_<and|or|xor>($0, $1)", kAnyDtype, kBool},
      {on_two, "bitwise_and", "torch.bitwise_<and|or|xor>($0, $1)", kWhole, kSame, 2},
      {on_two, "copysign", "torch.copysign($0, $1)", kNumbers, kFloat},
      {on_two, "atan2", "torch.atan2($0, $1)", kNumbers, kFloat, 4},
      {on_two, "hypot", "torch.hypot($0, $1)", kFloats, kSame, 2},
      {on_two, "logaddexp", "torch.logaddexp($0, $1)", kFloats, kSame, 2},
      {on_two, "xlogy", "torch.xlogy($0, $1.abs())", kFloats, kSame, kAny},
      {by_divisor, "remainder", "$0 % $1", kIntegers},
      {by_divisor, "fmod", "torch.fmod($0, $1)", kIntegers},
      {by_divisor, "floor_divide", "torch.div($0, $1, rounding_mode='<floor|trunc>')", kIntegers},
      {on_two, "remainder", "torch.<remainder|fmod>($0, $1)", kFloats, kSame, kAny},
      {on_two, "floor_divide", "torch.div($0, $1, rounding_mode='<floor|trunc>')", kFloats, kSame, kAny},
      {by_shift, "bitwise_left_shift", "$0.bitwise_left_shift($1)", kIntegers, kSame, 128},
      {by_shift, "bitwise_right_shift", "$0.bitwise_right_shift($1)", kIntegers},
      {between_two, "where", "torch.where($2, $0, $1)"},
      {under_mask, "where", "torch.where($1, <$0, 0|1, $0|$0, 3>)", kNumbers, kSame, 3},
      {under_mask, "masked_fill", "$0.masked_fill($1, <0|1|7>)", kAnyDtype, kSame, 7},
      {under_mask, "masked_fill", "$0.masked_fill($1, <-inf|-0.0|0.1>)", kFloats, kSame, kAny},
      {on_three_alike, "addcmul", "torch.addcmul($0, $1, $2, value=<1|2|-0.5>)", kFloats, kSame, kAny},
      {on_three_alike, "lerp", "torch.lerp($0, $1, $2)", kFloats, kSame, kAny},
      {on_three_alike, "clamp", "$0.clamp($1, $2)", kNumbers},

      {on_one, "add", "$0 <+|-> <0|1|3|100|200>", kNumbers, kSame, 201},
      {on_one, "add", "$0 <+|-> <0.0|0.5|1.0|0.1>", kNumbers, kFloat, 2},
      {on_one, "rsub", "<0|1|100> - $0", kNumbers, kSame, 101},
      {on_one, "mul", "$0 * <0|1|-1|2|3|17>", kNumbers, kSame, 17},
      {on_one, "mul", "$0 * <0.0|1.0|-1.0|0.5|0.1|2.5>", kAnyDtype, kFloat, 3},
      {on_one, "div", "$0 / <1|2|-3|8.0|0.1>", kAnyDtype, kFloat, 10},
      {on_one, "floor_divide", "$0 // <1|2|3|8>", kNumbers, kSame, 1, false},
      {on_one, "floor_divide", "$0 // <-1|-2|-3>", kSigned, kSame, 1, false},
      {on_one, "floor_divide", "$0 // <0.5|0.1|-1.5>", kNumbers, kFloat, 11, false},
      {on_one, "remainder", "$0.<remainder|fmod>(<1|2|3|8>)", kNumbers, kSame, 8},
      {on_one, "remainder", "$0.<remainder|fmod>(<-2|-3>)", kSigned, kSame, 3},
      {on_one, "pow", "$0 ** <0|1|2|3>", kNumbers & ~only(Dtype::kInt32) & ~only(Dtype::kInt64), kSame, kAny},
      {on_one, "pow", "$0 ** <0.5|-0.5|-1.0|-2.0|1.5|2.0>", kNumbers, kFloat, kAny},
      {on_one, "pow", "<2.0|0.5|1.0> ** $0", kNumbers, kFloat, kAny},
      {on_one, "lt", "$0.<lt|le|gt|ge|eq|ne>(<0|1|2|0.5|-1|200|0.1>)", kAnyDtype, kBool},
      {on_one, "clamp", "$0.clamp(<0, 6|1, None|None, 2|3, 1>)", kNumbers, kSame, 6},
      {on_one, "clamp", "$0.clamp(<-0.5, 0.5|0.1, None|None, -0.0>)", kNumbers, kFloat},
      {on_one, "neg", "-$0", kNumbers},
      {on_one, "abs", "$0.abs()", kNumbers},
      {on_one, "sign", "$0.<sign|sgn>()"},
      {on_one, "signbit", "$0.signbit()", kIntegers, kBool},
      {on_one, "relu", "$0.relu()", kNumbers},
      {on_one, "round", "$0.<round|floor|ceil|trunc>()", kNumbers, kSame, 2},
      {on_one, "round", "$0.round(decimals=<1|-1>)", kFloats, kSame, 10},
      {on_one, "frac", "$0.frac()", kFloats},
      {on_one, "bitwise_not", "~$0", kWhole, kSame, 2},
      {on_one, "logical_not", "$0.logical_not()", kAnyDtype, kBool},
      {on_one, "isnan", "$0.<isnan|isinf|isfinite>()", kFloats, kBool},
      {on_one, "nan_to_num", "$0.nan_to_num(<0.0|1.0>, 9.0, -9.0)", kFloats},
      {on_one, "reciprocal", "$0.reciprocal()", kNumbers, kFloat, kAny},
      {on_one, "sqrt", "$0.abs().<sqrt|rsqrt>()", kNumbers, kFloat, kAny},
      {on_one, "exp", "$0.<exp|exp2|expm1>()", kNumbers, kFloat, kAny},
      {on_one, "log", "$0<|.abs()>.<log|log2|log10|log1p>()", kNumbers, kFloat, kAny},
      {on_one, "sin", "$0.<sin|cos>()", kNumbers, kFloat},
      {on_one, "tanh", "$0.<tanh|sigmoid>()", kNumbers, kFloat},
      {on_one, "atan", "$0.<atan|asinh>()", kNumbers, kFloat, 2},
      {on_one, "erf", "$0.<erf|erfc>()", kNumbers, kFloat, 2},
      {on_one, "cosh", "$0.<sinh|cosh|tan>()", kNumbers, kFloat, kAny},
      {on_one, "gelu", "F.gelu($0<|, approximate='tanh'>)", kFloats},
      {on_one, "silu", "F.<silu|mish|softplus|logsigmoid|elu>($0)", kFloats, kSame, 2},
      {on_one, "hardswish", "F.<hardswish|hardsigmoid|hardtanh|leaky_relu|softshrink|hardshrink>($0)",
       kFloats},
  };
  const Rules casts{{to_other_dtype, "_to_copy", "$0.to(#0)"}};
  const Rules constants{
      {like_operand, "zeros", "torch.<zeros|ones>_like($0, dtype=#0)"},
      {like_operand, "full", "torch.full($0.shape, <0|1|2|100>, dtype=#0, device=$0.device)", kAnyDtype,
       kSame, 100},
      {like_operand, "full", "torch.full_like($0, <0.1|-0.0|-1.5|1.0>, dtype=#0)", kFloats, kSame, 2},
      {along_last_axis, "arange", "torch.arange($0.shape[-1], dtype=#0, device=$0.device)", kNumbers},
      {along_last_axis, "arange", "torch.arange($0.shape[-1], 0, -1, dtype=#0, device=$0.device)", kSigned},
      {along_last_axis, "linspace", "torch.linspace(-1, 1, $0.shape[-1], dtype=#0, device=$0.device)",
       kFloats},
  };
  return in_families(
      {{Family::kPointwise, arithmetic}, {Family::kCast, casts}, {Family::kConstant, constants}});
}

}  // namespace assay::fuzz
