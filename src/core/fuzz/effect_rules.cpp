// Writes in place, graph breaks and control flow.
#include "core/fuzz/rules.h"

namespace assay::fuzz {
namespace {

void write_alone(Builder& b) { b.write({{b.target(0)}}); }

// The word guards a source that lies in the target's memory, for which the result would be undefined.
void write_from_other(Builder& b) {
  const int x = b.target(0);
  const Type type = b.type(x);
  const int y = b.partner(type.shape, is_in(type.dtype, kFloats) ? kNumbers : only(type.dtype), type.dtype);
  b.write({{x, y}, {b.share_memory(x, y) ? ".clone()" : ""}});
}

void write_from_alike(Builder& b) {
  const int x = b.target(0);
  const int y = b.exactly(b.type(x));
  b.write({{x, y}, {b.share_memory(x, y) ? ".clone()" : ""}});
}

void write_under_mask(Builder& b) {
  const int x = b.target(0);
  const int mask = b.partner(b.type(x).shape, kBools, Dtype::kBool);
  require(!b.share_memory(x, mask));
  b.write({{x, mask}});
}

void write_from_itself(Builder& b) {
  const int x = b.target(1);
  const int axis = b.any_axis(x);
  require(b.type(x).shape[axis].first > 1);
  b.write({{x}, {word(axis), axes_before(axis)}});
}

void end_graph(Builder& b) { b.break_graph(); }

// The condition is an input, so that no rounding decides it.
void on_condition(Builder& b) {
  const int x = b.operand(1);
  b.compute({{x, b.bounded({Dtype::kBool, {}}, 0, 2)}}, b.type(x));
}

void in_loop(Builder& b) {
  const int x = b.operand(1);
  b.compute({{x, b.bounded({Dtype::kInt64, {}}, 0, 4)}}, b.type(x));
}

}  // namespace

Rules effect_rules() {
  using enum Yields;
  const Rules writes{
      {write_from_other, "copy_", "$0.copy_($1#0)"},
      {write_from_other, "add_", "$0.<add_|sub_>($1#0)", kNumbers, kSame, 2},
      {write_from_other, "mul_", "$0.mul_($1#0)", kAnyDtype, kSame, kProductOfOperands},
      {write_from_alike, "_foreach_add_", "torch._foreach_add_([$0], [$1#0])", kNumbers, kSame, 2, false},
      {write_from_alike, "_foreach_mul_", "torch._foreach_mul_([$0], [$1#0])", kFloats, kSame, kAnyGrowth,
       false},
      {write_from_alike, "add", "torch.add($1#0, 1, out=$0)", kNumbers, kSame, 2, false},
      {write_under_mask, "masked_fill_", "$0.masked_fill_($1, <0|1|5>)", kAnyDtype, kSame, 5},
      {write_alone, "fill_", "$0.<zero_()|fill_(1)|fill_(5)>", kAnyDtype, kSame, 5},
      {write_alone, "add_", "$0.<add_(1)|mul_(2)|neg_()>", kNumbers, kSame, 2},
      {write_alone, "relu_", "$0.<relu_()|clamp_(0, 1)|abs_()>", kNumbers},
      {write_from_itself, "copy_", "$0[#11:] = $0[#1:-1]<.clone()|.flip(#0)>"},
      {write_from_itself, "add_", "$0.<add_|copy_>($0.<flip(#0)|roll(1, #0)>)", kAnyDtype, kSame, 2},
  };
  const Rules control{
      {end_graph, "graph_break", "torch._dynamo.graph_break()"},
      {end_graph, "graph_break", "torch._dynamo.graph_break()"},
      {on_condition, "_local_scalar_dense", "$0 + 1 if $1 else $0 * 2", kNumbers, kSame, 2},
      {on_condition, "cond",
       "torch.cond($1, lambda v: v <+ 1|* 3>, lambda v: v <* 2|- 1>, ($0.contiguous(),))", kNumbers, kSame,
       3},
      {in_loop, "while_loop",
       "torch.while_loop(lambda i, v: i.gt(0), lambda i, v: (i - 1, v * 2 + 1), ($1, "
       "$0.flatten().clone()))[1]"
       ".view($0.shape)",
       kNumbers, kSame, 16, false},
  };
  return in_families({{Family::kWrite, writes}, {Family::kControl, control}});
}

}  // namespace assay::fuzz
