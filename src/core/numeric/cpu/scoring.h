// Apart from scoring.cpp only because that file is compiled once for each instruction set.
#pragma once

#include <optional>

#include "core/numeric/processors.h"
#include "core/numeric/walk.h"

namespace assay::numeric::cpu {

// The tensors of a call to `score`, walked in one order.
struct ScoreWalks {
  ScoreWalks(const ScoreInputs& inputs, const AxisOrder& order)
      : observed(inputs.observed, order), exact(inputs.exact, order) {
    if (inputs.spread != nullptr) spread.emplace(*inputs.spread, order);
  }

  Walk observed;
  Walk exact;
  std::optional<Walk> spread;
};

}  // namespace assay::numeric::cpu
