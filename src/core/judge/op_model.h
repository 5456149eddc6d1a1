// How much arithmetic one call of an op does, which decides how much rounding it is allowed.
#pragma once

#include <cstdint>
#include <vector>

#include "core/semantics/op_table.h"

namespace assay::judge {

using OpKind = semantics::Kind;

// The flags are those of semantics::Row.
struct OpModel {
  OpKind kind = OpKind::kMove;
  double terms = 1;  // the longest sum
  bool cancels = false;
  bool scatters = false;
  // Its terms may cancel late, after runs of one sign have made the partial sums far larger than the result.
  bool drifts = false;
  bool mixes = false;
  bool takes_extreme = false;
  bool stores_number = false;
  bool counts = false;
  semantics::Factors factors = semantics::Factors::kPlain;

  bool accumulates() const { return kind >= OpKind::kSum; }
};

using Shape = std::vector<std::int64_t>;

// The shapes are those of the call's tensors, in order.
OpModel model_of(const semantics::Row& row, const std::vector<Shape>& inputs,
                 const std::vector<Shape>& outputs);

// A model that allows whatever either allows, for a result computed through both.
OpModel loosest(const OpModel& a, const OpModel& b);

}  // namespace assay::judge
