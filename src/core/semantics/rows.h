#pragma once

#include <span>

#include "core/semantics/op_table.h"

namespace assay::semantics {

// Ops that are alike in all that a row says. Names are separated by spaces, and are ATen's unless they have a
// namespace of their own.
struct Entry {
  std::string_view ops;
  Row row;
};

std::span<const Entry> entries();
std::span<const Entry> product_entries();

}  // namespace assay::semantics
