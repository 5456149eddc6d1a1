// The flags of `assay run`.
#pragma once

#include <string>
#include <vector>

#include "app/cluster/slurm.h"
#include "app/run/session.h"

namespace CLI {
class App;
}

namespace assay::cli {

// As typed, where that differs from how it is used.
struct RunFlags {
  run::RunOptions options;
  cluster::SlurmOptions slurm;
  std::vector<std::string> checks;
  std::vector<std::string> variables;
  std::string launcher = "fork";
  std::string executor = "local";
  std::string shard = "1/1";
  std::string expect;
};

void add_run_flags(CLI::App& command, RunFlags& flags);
// Those that say which stack is meant, which `assay env` takes too.
void add_stack_flags(CLI::App& command, RunFlags& flags);

// Completes `flags.options`. Throws UserError.
void check_run_flags(RunFlags& flags);

}  // namespace assay::cli
