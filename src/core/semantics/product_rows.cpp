// The table's matrix products.
#include "core/semantics/rows.h"

namespace assay::semantics {
namespace {

// Its kernels take no fp64, so there is no second opinion to ask for.
Row without_fp64(Factors factors, std::string_view reference, bool leaves_unset = false) {
  return {.kind = Kind::kProduct,
          .terms = Terms::kInnerOfFirst,
          .factors = factors,
          .leaves_unset = leaves_unset,
          .reference = reference,
          .second_opinion = "none"};
}

Row packer(std::string_view reference) {
  return {.kind = Kind::kMove, .reference = reference, .second_opinion = "none"};
}

}  // namespace

std::span<const Entry> product_entries() {
  using enum Factors;
  using enum Kind;
  using enum Terms;
  constexpr bool kLeavesUnset = true;
  static const std::vector<Entry> kEntries{
      {"mm bmm addmm", {.kind = kProduct, .terms = kInnerOfPair, .second_opinion = "numpy"}},
      {"baddbmm addbmm mv addmv dot _addmm_activation",
       {.kind = kProduct, .terms = kInnerOfPair, .keeps_whole = true}},
      {"_grouped_mm", without_fp64(kPlain, "grouped_product", kLeavesUnset)},

      {"_scaled_mm _scaled_mm_v2", without_fp64(kScaledFloats, "scaled_product")},
      {"_scaled_grouped_mm _scaled_grouped_mm_v2",
       without_fp64(kScaledFloats, "scaled_grouped_product", kLeavesUnset)},

      {"_int_mm", without_fp64(kIntegers, "integer_product")},
      {"_dyn_quant_matmul_4bit", without_fp64(kIntegers, "dynamic_int4_product")},
      {"onednn.qlinear_pointwise", without_fp64(kIntegers, "onednn_linear")},
      {"_weight_int8pack_mm", without_fp64(kIntegerWeights, "int8_product")},
      {"_weight_int4pack_mm", without_fp64(kIntegerWeights, "tiled_int4_product")},
      {"_weight_int4pack_mm_for_cpu quantized.int4mm_packed_weight_cpu",
       without_fp64(kIntegerWeights, "blocked_int4_product")},
      {"_weight_int4pack_mm_with_scales_and_zeros", without_fp64(kIntegerWeights, "plain_int4_product")},
      {"_convert_weight_to_int4pack", packer("pack_tiled_int4")},
      {"_convert_weight_to_int4pack_for_cpu", packer("pack_blocked_int4")},
      {"_dyn_quant_pack_4bit_weight", packer("pack_dynamic_int4")},
  };
  return kEntries;
}

}  // namespace assay::semantics
