// Joining runs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "app/store/store.h"

namespace assay::cluster {

struct MergeOptions {
  std::vector<std::filesystem::path> runs;
  std::filesystem::path out;
  bool allow_missing = false;
};

struct Merged {
  std::int64_t cases = 0;
  std::int64_t not_run = 0;
  std::string missing;  // a sentence about missing shards, or empty
};

// Throws UserError, having written nothing, for shards that are missing, duplicated or mismatched.
Merged merge_runs(const MergeOptions& options);

// Throws UserError unless `part` tested the same build as `whole`, with the same settings.
void check_same_stack(const Store& whole, const Store& part);

// Adds the cases of `part` that `whole` has not finished, with their logs and evidence.
void absorb(Store& whole, const Store& part);

}  // namespace assay::cluster
