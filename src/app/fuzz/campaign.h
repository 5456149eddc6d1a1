// Fills a run with generated programs: those that were planned, and then more for as long as its time lasts.
#pragma once

#include <vector>

#include "app/run/open_run.h"

namespace assay::fuzz {

// `planned` are the programs that have no result yet. `listeners` hear of each program once it is reduced.
void run_campaign(run::Engine& engine, Store& store, const run::RunOptions& options,
                  const std::vector<CaseRequest>& planned, const std::vector<run::Listener*>& listeners);

}  // namespace assay::fuzz
