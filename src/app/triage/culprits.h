// One fault in a lowering shows in differently fused kernels, and each case may suspect another of their ops.
#pragma once

#include <span>

#include "app/triage/causes.h"

namespace assay {

struct FindingInCase {
  Finding* finding;
  const CaseKey* key;
};

// Where one op explains findings that suspect different ops, moves it to the front of their `ops`. The
// findings must share a grade, side and stage.
void agree_on_culprits(std::span<const FindingInCase> findings, const CallIndex& index);

}  // namespace assay
