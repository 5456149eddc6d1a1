// Reductions, with and without indices, and ops that run along one axis.
#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "core/fuzz/rules.h"

namespace assay::fuzz {
namespace {

// Squares and long products grow faster than a rule's `growth` can say.
void require_no_overflow(Builder& b, int x, Extent terms) {
  const std::string_view op = b.rule().op;
  const auto power = op == "var" ? 2 : op.ends_with("prod") ? terms.second : 0;
  if (power == 0 || std::isinf(b.reach(x))) return;
  require((std::ilogb(b.reach(x)) + 1) * power <= std::ilogb(domain_of(b.type(x).dtype).largest));
}

void reduce_over(Builder& b, int x, const std::vector<int>& axes) {
  Type type = b.type(x);
  const bool keeps_axes = b.dice().one_in(3);
  Extent terms;
  int erased = 0;
  for (const int axis : axes) {
    terms = terms * std::exchange(type.shape[axis - erased], Extent());
    if (!keeps_axes) type.shape.erase(type.shape.begin() + axis - erased++);
  }
  require(b.rule().op != "var" || terms.first > 1);
  require_no_overflow(b, x, terms);
  const std::string listed = fmt::format("{}", fmt::join(axes, ", "));
  const std::string words = "dim=" + (axes.size() > 1 ? "(" + listed + ")" : listed);
  b.compute({{x}, {words + (keeps_axes ? ", keepdim=True" : "")}}, type, static_cast<double>(terms.second));
}

void over_one_axis(Builder& b) {
  const int x = b.operand(1);
  reduce_over(b, x, {b.any_axis(x)});
}

void over_some_axes(Builder& b) {
  const int x = b.operand(1);
  const int certain = b.any_axis(x);
  std::vector<int> axes;
  for (int axis = 0; axis < b.type(x).rank(); ++axis) {
    if (axis == certain || b.dice().one_in(3)) axes.push_back(axis);
  }
  reduce_over(b, x, axes);
}

void over_everything(Builder& b) {
  const int x = b.operand(1);
  b.compute({{x}}, {b.type(x).dtype, {}}, static_cast<double>(element_count(b.type(x).shape).second));
}

void along_one_axis(Builder& b) {
  const int x = b.operand(1);
  const int axis = b.any_axis(x);
  require_no_overflow(b, x, b.type(x).shape[axis]);
  b.compute({{x}, {word(axis)}}, b.type(x), static_cast<double>(b.type(x).shape[axis].second));
}

// As a sum or a running sum that is told its dtype.
void in_given_dtype(Builder& b) {
  const int x = b.operand(1);
  const int axis = b.any_axis(x);
  Type type = b.type(x);
  const Extent terms = type.shape[axis];
  type.dtype = b.any_dtype(is_in(type.dtype, kFloats) ? kFloats : kNumbers);
  if (b.rule().family == Family::kReduction) type.shape.erase(type.shape.begin() + axis);
  b.compute({{x}, {word(axis), torch_name(type.dtype)}}, type, static_cast<double>(terms.second));
}

void top_few(Builder& b) {
  const int x = b.operand(1);
  const int axis = b.any_axis(x);
  Type type = b.type(x);
  const Extent whole = type.shape[axis];
  type.shape[axis] = {b.between(1, std::min<std::int64_t>(whole.first, 5))};
  b.compute({{x}, {word(type.shape[axis].first), word(axis)}}, type);
}

void on_matrices(Builder& b) {
  const int x = b.operand(2);
  b.compute({{x}}, b.type(x));
}

}  // namespace

Rules axis_rules() {
  using enum Yields;
  constexpr double kAny = kAnyGrowth;
  const Rules reductions{
      {over_some_axes, "sum", "$0.sum(#0)", kAnyDtype, kSum},
      {over_everything, "sum", "$0.sum()", kAnyDtype, kSum},
      {in_given_dtype, "sum", "$0.sum(#0, dtype=#1)"},
      {over_some_axes, "nansum", "$0.nansum(#0)", kFloats},
      {over_some_axes, "mean", "$0.mean(#0)", kFloats},
      {over_some_axes, "var", "$0.<var|std>(#0<|, correction=0>)", kFloats, kSame, kAny},
      {over_one_axis, "prod", "$0.prod(#0)", kFloats, kSame, kAny},
      {over_some_axes, "logsumexp", "$0.logsumexp(#0)", kNumbers, kFloat, 2},
      {over_some_axes, "linalg_vector_norm", "torch.linalg.vector_norm($0, <2|1|inf|0>, #0)", kFloats, kSame,
       1, false},
      {over_some_axes, "amax", "$0.<amax|amin>(#0)"},
      {over_everything, "max", "$0.<max|min>()"},
      {over_one_axis, "max", "$0.<max|min>(#0).values"},
      {over_one_axis, "max", "$0.<max|min>(#0).indices", kAnyDtype, kIndex},
      {over_one_axis, "argmax", "$0.<argmax|argmin>(#0)", kNumbers, kIndex},
      {over_everything, "argmax", "$0.<argmax|argmin>()", kNumbers, kIndex},
      {over_one_axis, "median", "$0.median(#0).values", kNumbers, kSame, 1, false},
      // For uint8 these give uint8.
      {over_some_axes, "any", "$0.<any|all>(#0)", kAnyDtype & ~only(Dtype::kUInt8), kBool},
      {over_everything, "count_nonzero", "$0.count_nonzero()", kAnyDtype, kIndex},
  };
  const Rules along{
      {along_one_axis, "cumsum", "$0.cumsum(#0)", kAnyDtype, kSum},
      {in_given_dtype, "cumsum", "$0.cumsum(#0, dtype=#1)"},
      {along_one_axis, "cumprod", "$0.cumprod(#0)", kFloats, kSame, kAny},
      {along_one_axis, "cummax", "$0.<cummax|cummin>(#0).values"},
      {along_one_axis, "cummax", "$0.<cummax|cummin>(#0).indices", kAnyDtype, kIndex},
      {along_one_axis, "logcumsumexp", "$0.logcumsumexp(#0)", kFloats, kSame, 2},
      {along_one_axis, "softmax", "$0.softmax(#0)", kFloats},
      {along_one_axis, "log_softmax", "$0.log_softmax(#0)", kFloats, kSame, 3},
      {along_one_axis, "normalize", "F.normalize($0, dim=#0)", kFloats, kSame, kAny},
      {along_one_axis, "sort", "$0.sort(dim=#0, stable=True<|, descending=True>).values", kNumbers},
      {along_one_axis, "sort", "$0.argsort(dim=#0, stable=True<|, descending=True>)", kNumbers, kIndex},
      {top_few, "topk", "$0.topk(#0, #1<|, largest=False>).values", kNumbers},
      {along_one_axis, "flip", "$0.flip(#0)"},
      {along_one_axis, "roll", "$0.roll(<1|-1|2|0|19>, #0)"},
      {on_matrices, "tril", "$0.<tril|triu>(<0|1|-1>)"},
  };
  return in_families({{Family::kReduction, reductions}, {Family::kAlongAxis, along}});
}

}  // namespace assay::fuzz
