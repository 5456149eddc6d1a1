// The cases of one thread. Later text wins, and each case remembers what it was before.
#pragma once

#include <vector>

#include "app/import/claim.h"
#include "core/results/case_result.h"

namespace assay::import {

// In the order first named. What no text stated is kUnknown, and the last note says where a status is from.
// Adds a remark to the thread for each thing that it had to infer.
std::vector<CaseResult> cases_of(Thread& thread);

}  // namespace assay::import
