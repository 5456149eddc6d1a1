#pragma once

#include "core/results/case.h"

namespace assay::plan {

// How long a case should take beside others, from its scenario alone, so that every machine agrees.
int expected_cost(const CaseKey& key);

}  // namespace assay::plan
