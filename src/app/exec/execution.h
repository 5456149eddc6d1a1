// `assay exec`: from a command to a run folder with one case.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/results/case.h"

namespace assay::exec {

struct Options {
  std::vector<std::string> command;
  std::vector<std::string> flags;  // Assay's own, as typed
  Settings settings;
  bool every_call = false;
  std::filesystem::path out;      // empty: a new folder under ./assay-runs
  std::filesystem::path reports;  // of a program that has audited itself, and is then not run
};

struct Executed {
  std::filesystem::path folder;
  bool was_interrupted = false;
};

// The run is kept up to date while the command runs. Throws UserError if the command cannot be started, or if
// a preload cannot be imported.
Executed execute(const Options& options);

}  // namespace assay::exec
