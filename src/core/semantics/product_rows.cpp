// The table's matrix products.
#include "core/semantics/rows.h"

namespace assay::semantics {

std::span<const Entry> product_entries() {
  using enum Kind;
  using enum Terms;
  static const std::vector<Entry> kEntries{
      {"mm bmm addmm", {.kind = kProduct, .terms = kInnerOfPair, .second_opinion = "numpy"}},
      {"baddbmm addbmm mv addmv dot _addmm_activation",
       {.kind = kProduct, .terms = kInnerOfPair, .keeps_whole = true}},
      {"_int_mm", {.kind = kProduct, .terms = kInnerOfFirst, .reference = "integer_product"}},
      {"_scaled_mm", {.kind = kProduct, .terms = kInnerOfFirst}},
      {"_grouped_mm",
       {.kind = kProduct, .terms = kInnerOfFirst, .leaves_unset = true, .reference = "grouped_product"}},
  };
  return kEntries;
}

}  // namespace assay::semantics
