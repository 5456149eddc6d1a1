// Finds the same case in several runs.
#pragma once

#include <cstddef>
#include <vector>

#include "core/results/case_result.h"

namespace assay {

// The position in `rows` of each of a run's cases; cases that match no row are appended to it.
// An exact match comes first. Failing that, the device may differ, and so may the letter case of the
// model's name and any field that an import left unknown.
std::vector<std::size_t> line_up(std::vector<CaseKey>& rows, const std::vector<CaseResult>& cases);

}  // namespace assay
