#include "core/semantics/op_table.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "core/semantics/rows.h"

namespace assay::semantics {
namespace {

using RowsByOp = std::map<std::string, const Row*, std::less<>>;

void add_entry(const Entry& entry, RowsByOp& rows) {
  for (std::string_view rest = entry.ops; !rest.empty();) {
    const std::string name(rest.substr(0, rest.find(' ')));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    if (!rows.emplace(name.find('.') == std::string::npos ? "aten." + name : name, &entry.row).second)
      throw std::logic_error("two rows for " + name);
  }
}

RowsByOp index_entries() {
  RowsByOp rows;
  for (const std::span<const Entry> part : {entries(), product_entries()}) {
    for (const Entry& entry : part) add_entry(entry, rows);
  }
  return rows;
}

const RowsByOp& rows_by_op() {
  static const RowsByOp kRows = index_entries();
  return kRows;
}

Row default_row(std::string_view space, bool pointwise) {
  // A plain function that a graph calls has no namespace.
  if (space != "aten." && space != "prims." && !space.empty()) return {.role = Role::kComposed};
  return {.kind = pointwise ? Kind::kFunction : Kind::kSum};
}

}  // namespace

Row row_of(std::string_view op, bool pointwise) {
  constexpr std::string_view kForeach = "_foreach_";
  const std::string space(op.substr(0, op.rfind('.') + 1));
  std::string_view name = op.substr(space.size());
  const bool foreach = space == "aten." && name.starts_with(kForeach);
  const bool in_place = name.ends_with('_') && !name.ends_with("__");
  if (foreach) name.remove_prefix(kForeach.size());
  if (in_place) name.remove_suffix(1);

  Row row = default_row(space, pointwise);
  for (const std::string& key : {space + "*", space + std::string(name), std::string(op)}) {
    if (const auto found = rows_by_op().find(key); found != rows_by_op().end()) row = *found->second;
  }
  if (foreach) {
    // These functions take single tensors.
    row.reference = row.second_opinion = row.in_steps = {};
    row.chosen = -1;
  }
  row.plain_name = name;
  row.in_place = in_place;
  row.foreach = foreach;
  return row;
}

std::vector<std::string> listed_ops() {
  std::vector<std::string> ops;
  for (const auto& entry : rows_by_op()) ops.push_back(entry.first);
  return ops;
}

}  // namespace assay::semantics
