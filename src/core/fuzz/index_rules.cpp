// Gathers and scatters. Each scatter comes both as a new tensor and as a write in place.
#include "core/fuzz/rules.h"

namespace assay::fuzz {
namespace {

bool is_write(const Builder& b) { return b.rule().family == Family::kWrite; }

int scattered_into(Builder& b) { return is_write(b) ? b.target(1) : b.operand(1); }

// The last value read is the source, which a write must not overlap.
void add_scatter(Builder& b, const Arguments& arguments, Extent terms = {}) {
  const int x = arguments.reads.front();
  const auto count = static_cast<double>(terms.second + 1);
  if (!is_write(b)) {
    b.compute(arguments, b.type(x), count);
    return;
  }
  require(!b.share_memory(x, arguments.reads.back()));
  b.write(arguments, count);
}

int indices_into(Builder& b, Extent axis, const Shape& shape, bool may_be_negative) {
  const auto length = static_cast<double>(axis.first);
  return b.bounded({Dtype::kInt64, shape}, may_be_negative ? -length : 0, length);
}

void rows_by_index(Builder& b) {
  const int x = b.operand(1);
  const int axis = b.any_axis(x);
  Type type = b.type(x);
  const Extent count{b.between(1, 18)};
  const int index = indices_into(b, std::exchange(type.shape[axis], count), {count}, b.rule().op == "index");
  b.compute({{x, index}, {word(axis), axes_before(axis)}}, type);
}

void rows_by_computed_index(Builder& b) {
  const int index = b.operand(1, 3);
  const Type table{b.any_dtype(kAnyDtype), {{b.between(2, 9)}, {b.between(1, 9)}}};
  Type type{table.dtype, b.type(index).shape};
  type.shape.push_back(table.shape[1]);
  b.compute({{b.exactly(table), index}, {word(table.shape[0].first)}}, type);
}

void elements_by_index(Builder& b) {
  const int x = b.operand(1);
  const int axis = b.any_axis(x);
  Type type = b.type(x);
  const Extent whole = std::exchange(type.shape[axis], {b.between(1, 9)});
  b.compute({{x, indices_into(b, whole, type.shape, false)}, {word(axis)}}, type);
}

void positions_among_bounds(Builder& b) {
  const int x = b.operand(1);
  b.compute({{x}}, b.type(x), 9);
}

// Indices repeat, so these either accumulate or write one number.
void into_elements(Builder& b) {
  const int x = scattered_into(b);
  const int axis = b.any_axis(x);
  Type source = b.type(x);
  const Extent whole = source.shape[axis];
  if (b.dice().one_in(2)) source.shape[axis] = {b.between(1, 9)};
  Arguments arguments{{x, indices_into(b, whole, source.shape, false)}, {word(axis)}};
  if (b.rule().op != "scatter") arguments.reads.push_back(b.exactly(source));
  add_scatter(b, arguments, source.shape[axis]);
}

void into_rows(Builder& b) {
  const int x = scattered_into(b);
  const int axis = b.rule().op == "index_put" ? 0 : b.any_axis(x);
  Type source = b.type(x);
  const Extent count{b.between(1, 9)};
  const int index =
      indices_into(b, std::exchange(source.shape[axis], count), {count}, b.rule().op == "index_put");
  Arguments arguments{{x, index}, {word(axis)}};
  if (b.rule().op != "index_fill") arguments.reads.push_back(b.exactly(source));
  add_scatter(b, arguments, count);
}

void into_distinct_rows(Builder& b) {
  const int x = scattered_into(b);
  const int axis = b.rule().op == "index_put" ? 0 : b.any_axis(x);
  Type source = b.type(x);
  const std::int64_t whole = source.shape[axis].first;
  source.shape[axis] = {b.dice().one_in(2) ? whole : b.between(1, whole)};
  const int index = b.distinct_indices(source.shape[axis].first, whole);
  add_scatter(b, {{x, index, b.exactly(source)}, {word(axis)}});
}

void into_slice(Builder& b) {
  const int x = scattered_into(b);
  const int axis = b.any_axis(x);
  Type source = b.type(x);
  const Slice slice = Slice::draw(b, source.shape[axis]);
  source.shape[axis] = slice.length;
  const std::string bounds =
      word(slice.start) + ", " + (slice.stop.empty() ? "None" : slice.stop) + ", " + word(slice.step);
  add_scatter(b, {{x, b.exactly(source)}, {word(axis), bounds, axes_before(axis) + slice.text()}});
}

void into_row(Builder& b) {
  const int x = scattered_into(b);
  const int axis = b.any_axis(x);
  Type source = b.type(x);
  const std::int64_t length = source.shape[axis].first;
  source.shape.erase(source.shape.begin() + axis);
  add_scatter(
      b, {{x, b.exactly(source)}, {word(axis), word(b.between(-length, length - 1)), axes_before(axis)}});
}

}  // namespace

Rules index_rules() {
  using enum Yields;
  const Rules gathers{
      {rows_by_index, "index_select", "$0.index_select(#0, $1)"},
      {rows_by_index, "index", "$0[#1$1]"},
      {rows_by_computed_index, "index", "$0[$1 % #0]", only(Dtype::kInt32) | only(Dtype::kInt64)},
      {elements_by_index, "gather", "$0.gather(#0, $1)"},
      {positions_among_bounds, "bucketize",
       "torch.bucketize($0, torch.arange(-4, 5, device=$0.device)<|, right=True>)", kNumbers, kIndex},
  };
  const Rules scatters{
      {into_elements, "scatter", "$0.scatter(#0, $1, <0|1|5>)", kAnyDtype, kSame, 5},
      {into_elements, "scatter_add", "$0.scatter_add(#0, $1, $2)"},
      {into_elements, "scatter_reduce",
       "$0.scatter_reduce(#0, $1, $2, '<sum|amax|amin|mean>'<|, include_self=False>)", kNumbers},
      {into_rows, "index_add", "$0.index_add(#0, $1, $2<|, alpha=2>)", kNumbers, kSame, 2},
      {into_rows, "index_put", "$0.index_put(($1,), $2, accumulate=True)"},
      {into_rows, "index_fill", "$0.index_fill(#0, $1, <0|1|5>)", kAnyDtype, kSame, 5},
      {into_distinct_rows, "index_put", "$0.index_put(($1,), $2)"},
      {into_distinct_rows, "index_copy", "$0.index_copy(#0, $1, $2)"},
      {into_slice, "slice_scatter", "$0.slice_scatter($1, #0, #1)"},
      {into_row, "select_scatter", "$0.select_scatter($1, #0, #1)"},
  };
  const Rules writes{
      {into_elements, "scatter_add_", "$0.scatter_add_(#0, $1, $2)"},
      {into_rows, "index_add_", "$0.index_add_(#0, $1, $2)", kNumbers},
      {into_distinct_rows, "index_put", "$0[$1] <=|+=> $2"},
      {into_slice, "copy_", "$0[#2] <=|=|+=> $1"},
      {into_row, "copy_", "$0[#2#1] = $1"},
  };
  return in_families({{Family::kGather, gathers}, {Family::kScatter, scatters}, {Family::kWrite, writes}});
}

}  // namespace assay::fuzz
