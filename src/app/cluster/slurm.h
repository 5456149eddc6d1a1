// `assay run --executor slurm`: the shards as a job array, followed until every case has a result.
#pragma once

#include <string>
#include <vector>

#include "app/run/session.h"

namespace assay::cluster {

struct SlurmOptions {
  int shards = 0;  // 0: the default
  std::vector<std::string> sbatch_arguments;
};

// Each attempt at a shard writes a run of its own under RUN/shards, which the nodes must see at the same
// path. Only this process writes RUN itself.
run::Finished run_on_slurm(const run::RunOptions& options, const SlurmOptions& slurm, const plan::Plan& plan);

}  // namespace assay::cluster
