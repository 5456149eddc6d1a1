// The names in the ops suite, which are those of the PyTorch under test.
#pragma once

#include "app/plan/selection.h"
#include "app/run/engine.h"

namespace assay::run {

// Starts Python to ask. It needs no device, so it works where a cluster's jobs are submitted. Throws
// UserError.
plan::OpNames installed_op_names(EngineOptions options, const std::vector<std::string>& preloads);

}  // namespace assay::run
