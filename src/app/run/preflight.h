// The check before any case starts, which also learns what the stack is.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/run/engine.h"
#include "app/run/launcher.h"

namespace assay::run {

struct Preflight {
  std::optional<Stack> stack;
  std::string failure;  // why there is none: the worker died, or met an error that may not be the user's
};

// Throws UserError for a mistake of the user's.
Preflight run_preflight(platform::EventLoop& loop, Launcher& launcher, const WorkerSetup& setup,
                        const EngineOptions& options, const std::vector<CaseRequest>& cases);

}  // namespace assay::run
