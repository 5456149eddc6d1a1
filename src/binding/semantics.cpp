// The op table.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "binding/fields.h"
#include "binding/topics.h"
#include "core/semantics/op_table.h"

namespace assay::binding {

void bind_semantics(nanobind::module_& module) {
  using semantics::Kind;
  using semantics::Role;
  using semantics::Row;
  nanobind::enum_<Kind>(module, "Kind")
      .value("MOVE", Kind::kMove)
      .value("RANKING", Kind::kRanking)
      .value("ROUNDED", Kind::kRounded)
      .value("FUNCTION", Kind::kFunction)
      .value("SUM", Kind::kSum)
      .value("RESAMPLE", Kind::kResample)
      .value("PRODUCT", Kind::kProduct)
      .value("CONVOLUTION", Kind::kConvolution)
      .value("ATTENTION", Kind::kAttention);
  nanobind::enum_<Role>(module, "Role")
      .value("COMPUTES", Role::kComputes)
      .value("VIEW", Role::kView)
      .value("ALLOCATES", Role::kAllocates)
      .value("MEASURES", Role::kMeasures)
      .value("READS_VALUE", Role::kReadsValue)
      .value("DRAWS", Role::kDraws)
      .value("WRAPS_DRAW", Role::kWrapsDraw)
      .value("ORDERS", Role::kOrders)
      .value("COMPOSED", Role::kComposed);
  ASSAY_BIND_READ_ONLY(module, Row, kind, cancels, normalises, loses_infinities, mixes, centres, keeps_whole,
                       role, copies, casts, copies_into, makes_constant, reads_only_shape, overwrites_first,
                       addresses_storage, leaves_unset, adds_bias, takes_any_indices, iterates, coordinates,
                       reference, second_opinion, in_steps, draws, validity, differentiates, why_no_reference,
                       drawn, scratch, chosen, plain_name, in_place, foreach);
  module.def("row_of", &semantics::row_of);
  module.def("listed_ops", &semantics::listed_ops);
}

}  // namespace assay::binding
