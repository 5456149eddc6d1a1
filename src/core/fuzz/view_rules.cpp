// Views, copies, and ops that join or pad.
#include <fmt/format.h>

#include <numeric>

#include "core/fuzz/rules.h"

namespace assay::fuzz {
namespace {

void as_alias(Builder& b) {
  const int x = b.operand();
  b.view({{x}}, b.type(x));
}

void as_copy(Builder& b) {
  const int x = b.operand();
  b.compute({{x}}, b.type(x));
}

void as_channels_last(Builder& b) {
  const int x = b.operand(4, 4);
  b.view({{x}}, b.type(x));
}

void as_other_sign(Builder& b) {
  const int x = b.operand();
  require(b.reach(x) > 127);  // so that it bounds both readings
  const Dtype other = b.type(x).dtype == Dtype::kInt8 ? Dtype::kUInt8 : Dtype::kInt8;
  b.view({{x}, {torch_name(other)}}, {other, b.type(x).shape});
}

void as_permuted(Builder& b) {
  const int x = b.operand(2);
  Type type = b.type(x);
  std::vector<int> order(type.rank());
  std::iota(order.begin(), order.end(), 0);
  b.dice().shuffle(order);
  for (int axis = 0; axis < type.rank(); ++axis) type.shape[axis] = b.type(x).shape[order[axis]];
  b.view({{x}, {fmt::format("{}", fmt::join(order, ", "))}}, type);
}

void as_transposed(Builder& b) {
  const int x = b.operand(2);
  Type type = b.type(x);
  std::swap(type.shape.back(), type.shape[type.rank() - 2]);
  b.view({{x}}, type);
}

void as_slice(Builder& b) {
  const int x = b.operand(1);
  const int axis = b.any_axis(x);
  Type type = b.type(x);
  const Slice slice = Slice::draw(b, type.shape[axis]);
  type.shape[axis] = slice.length;
  b.view({{x}, {axes_before(axis) + slice.text()}}, type);
}

void as_row(Builder& b) {
  const int x = b.operand(1);
  const int axis = b.any_axis(x);
  Type type = b.type(x);
  const std::int64_t length = type.shape[axis].first;
  type.shape.erase(type.shape.begin() + axis);
  if (b.rule().op == "unbind") b.freeze(x);  // autograd refuses a write to one of several views
  b.view({{x}, {word(axis), word(b.between(-length, length - 1))}}, type);
}

void as_piece(Builder& b) {
  const int x = b.operand(1);
  const int axis = b.any_axis(x);
  Type type = b.type(x);
  const Extent whole = type.shape[axis];
  require(!whole.varies());
  const std::int64_t size = b.between((whole.first + 3) / 4, whole.first);
  const std::int64_t piece = b.between(0, (whole.first - 1) / size);
  type.shape[axis] = {std::min(size, whole.first - piece * size)};
  b.freeze(x);
  b.view({{x}, {word(size), word(axis), word(piece)}}, type);
}

void with_new_axis(Builder& b) {
  const int x = b.operand(0, 4);
  Type type = b.type(x);
  const std::int64_t axis = b.between(0, type.rank());
  type.shape.insert(type.shape.begin() + axis, Extent());
  b.view({{x}, {word(axis)}}, type);
}

void as_expanded(Builder& b) {
  const int x = b.operand(0, 4);
  Type type = b.type(x);
  std::vector<std::int64_t> sizes(type.rank(), -1);
  auto axis = std::ranges::find(type.shape, Extent()) - type.shape.begin();
  if (axis == type.rank()) {
    type.shape.insert(type.shape.begin(), Extent());
    sizes.push_back(-1);
    axis = 0;
  }
  type.shape[axis] = {sizes[axis] = b.between(2, 9)};
  b.view({{x}, {fmt::format("{}", fmt::join(sizes, ", "))}}, type, true);
}

void with_axes_merged(Builder& b) {
  const int x = b.operand(2);
  Type type = b.type(x);
  const std::int64_t axis = b.between(0, type.rank() - 2);
  type.shape[axis] = type.shape[axis] * type.shape[axis + 1];
  type.shape.erase(type.shape.begin() + axis + 1);
  b.view({{x}, {word(axis), word(axis + 1)}}, type);
}

void as_two_axes(Builder& b) {
  const int x = b.operand(1);
  const Extent count = element_count(b.type(x).shape);
  const std::int64_t columns = b.between(2, 9);
  require(count / columns * Extent{columns} == count);
  b.view({{x}, {word(columns)}}, {b.type(x).dtype, {count / columns, {columns}}});
}

void as_windows(Builder& b) {
  const int x = b.operand(1, 4);
  const int axis = b.any_axis(x);
  Type type = b.type(x);
  const std::int64_t size = b.between(1, std::min<std::int64_t>(4, type.shape[axis].first));
  const std::int64_t step = b.between(1, 3);
  type.shape[axis] = (type.shape[axis] - Extent{size}) / step + Extent();
  type.shape.push_back({size});
  b.view({{x}, {word(axis), word(size), word(step)}}, type, step < size);
}

void as_diagonal(Builder& b) {
  const int x = b.operand(2);
  Type type = b.type(x);
  const std::int64_t offset = b.between(-2, 2);
  const Extent rows = type.shape[0] + Extent{std::min<std::int64_t>(offset, 0)};
  const Extent columns = type.shape[1] - Extent{std::max<std::int64_t>(offset, 0)};
  type.shape.erase(type.shape.begin(), type.shape.begin() + 2);
  type.shape.push_back({std::min(rows.first, columns.first), std::min(rows.second, columns.second)});
  b.view({{x}, {word(offset)}}, type);
}

void concatenated(Builder& b) {
  int x = b.operand(1);
  const int axis = b.any_axis(x);
  Type other = b.type(x);
  if (b.dice().one_in(2)) other.shape[axis] = {b.between(1, 9)};
  if (b.dice().one_in(4)) other.dtype = b.any_dtype(kAnyDtype);
  int y = b.exactly(other);
  Type type{promoted(b.type(x).dtype, other.dtype), other.shape};
  type.shape[axis] = type.shape[axis] + b.type(x).shape[axis];
  if (b.dice().one_in(2)) std::swap(x, y);
  b.compute({{x, y}, {word(axis)}}, type);
}

// The compiler has passes that undo a split whose pieces are joined again.
void split_and_joined(Builder& b) {
  const int x = b.operand(1);
  const int axis = b.any_axis(x);
  const std::int64_t length = b.type(x).shape[axis].first;
  b.compute({{x}, {word(b.between((length + 3) / 4, length)), word(axis)}}, b.type(x));
}

void stacked(Builder& b) {
  const int x = b.operand(0, 4);
  Type type = b.type(x);
  const int y = b.exactly(type);
  const std::int64_t axis = b.between(0, type.rank());
  type.shape.insert(type.shape.begin() + axis, Extent{2});
  b.compute({{x, y}, {word(axis)}}, type);
}

void repeated(Builder& b) {
  const int x = b.operand(1);
  const int axis = b.any_axis(x);
  Type type = b.type(x);
  std::vector<std::int64_t> times(type.rank(), 1);
  times[axis] = b.between(1, 3);
  type.shape[axis] = type.shape[axis] * Extent{times[axis]};
  b.compute({{x}, {fmt::format("{}", fmt::join(times, ", ")), word(times[axis]), word(axis)}}, type);
}

// A constant padding may be negative, and the others are shorter than their axis.
void padded(Builder& b) {
  const bool is_constant = b.rule().op == "constant_pad_nd";
  const int x = is_constant ? b.operand(1) : b.operand(2, 4);
  Type type = b.type(x);
  std::vector<std::int64_t> widths;
  const std::int64_t axes =
      is_constant ? b.between(1, type.rank()) : b.between(type.rank() / 4 + 1, type.rank() - 1);
  for (auto extent = type.shape.rbegin(); extent != type.shape.rbegin() + axes; ++extent) {
    const std::int64_t longest = std::min<std::int64_t>(extent->first - 1, 3);
    for (int side = 0; side < 2; ++side) {
      widths.push_back(is_constant ? b.between(-longest / 2, 3) : b.between(0, longest));
      *extent = *extent + Extent{widths.back()};
    }
  }
  b.compute({{x}, {fmt::format("{}", fmt::join(widths, ", "))}}, type);
}

}  // namespace

Slice Slice::draw(Builder& builder, Extent whole) {
  const std::int64_t most =
      builder.dice().one_in(3) ? whole.first - 1 : std::min<std::int64_t>(whole.first - 1, 1);
  Slice slice{.start = builder.between(0, most)};
  const std::int64_t cut = builder.between(0, std::min(most, whole.first - 1 - slice.start));
  slice.stop = cut > 0 ? word(-cut) : builder.dice().one_in(6) ? word(whole.second + 5) : "";
  slice.step = builder.dice().one_in(3) ? builder.between(2, 3) : 1;
  slice.length = (whole - Extent{slice.start + cut - slice.step + 1}) / slice.step;
  return slice;
}

std::string Slice::text() const {
  return (start == 0 ? "" : word(start)) + ":" + stop + (step == 1 ? "" : ":" + word(step));
}

Rules view_rules() {
  using enum Yields;
  // Some of these copy for some layouts. They count as views, so that a write through them is valid either
  // way.
  const Rules views{
      {as_slice, "slice", "$0[#0]"},
      {as_slice, "slice", "$0[#0]"},
      {as_row, "select", "$0.select(#0, #1)"},
      {as_row, "unbind", "$0.unbind(#0)[#1]"},
      {as_piece, "split", "$0.split(#0, #1)[#2]"},
      {as_permuted, "permute", "$0.permute(#0)"},
      {as_transposed, "transpose", "$0.mT"},
      {with_new_axis, "unsqueeze", "$0.unsqueeze(#0)"},
      {as_expanded, "expand", "$0.expand(#0)"},
      {with_axes_merged, "flatten", "$0.flatten(#0, #1)"},
      {as_two_axes, "reshape", "$0.reshape(-1, #0)"},
      {as_windows, "unfold", "$0.unfold(#0, #1, #2)"},
      {as_diagonal, "diagonal", "$0.diagonal(#0)"},
      {as_alias, "contiguous", "$0.contiguous()"},
      {as_channels_last, "contiguous", "$0.contiguous(memory_format=torch.channels_last)"},
      {as_alias, "alias", "$0.<to($0.dtype)|view_as($0)|expand_as($0)|detach()>", kAnyDtype, kSame, 1, false},
      {as_alias, "dropout", "F.dropout($0, <0.5, training=False|0.0>)", kFloats},
      {as_other_sign, "view", "$0.view(#0)", only(Dtype::kInt8) | only(Dtype::kUInt8)},
  };
  const Rules copies{
      {as_copy, "clone", "$0.clone(<|memory_format=torch.contiguous_format>)"},
      {as_copy, "mul", "$0 <* 1|+ 0|- 0>", kNumbers},
  };
  const Rules joins{
      {concatenated, "cat", "torch.cat([$0, $1], #0)"},
      {concatenated, "cat", "torch.cat([$0, $1], #0)"},
      {split_and_joined, "cat", "torch.cat($0.split(#0, #1)<|[::-1]>, #1)"},
      {stacked, "stack", "torch.stack([$0, $1], #0)"},
      {repeated, "repeat", "$0.<repeat(#0)|repeat_interleave(#1, #2)>"},
      {padded, "constant_pad_nd", "F.pad($0, (#0), value=<0|1|7>)", kAnyDtype, kSame, 7},
      {padded, "constant_pad_nd", "F.pad($0, (#0), value=<0.1|-inf|-0.0>)", kFloats, kSame, kAnyGrowth},
      {padded, "pad", "F.pad($0, (#0), mode='<reflect|replicate|circular>')", kNumbers},
  };
  return in_families({{Family::kView, views}, {Family::kCopy, copies}, {Family::kJoin, joins}});
}

}  // namespace assay::fuzz
