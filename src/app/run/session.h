// `assay run` on this machine: from a selection to a filled run folder.
#pragma once

#include <filesystem>
#include <string>

#include "app/run/open_run.h"

namespace assay::run {

struct Finished {
  std::filesystem::path folder;
  std::string mistake;  // one of the user's that only showed when a case ran
};

Finished run_here(const RunOptions& options, plan::Plan plan);

}  // namespace assay::run
