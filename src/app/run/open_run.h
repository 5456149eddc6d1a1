// The folder that `assay run` writes: made afresh, or opened again to resume.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "app/plan/selection.h"
#include "app/plan/shard.h"
#include "app/platform/file_lock.h"
#include "app/run/engine.h"
#include "app/store/store.h"

namespace assay::run {

struct RunOptions {
  plan::Selection selection;
  Settings settings;
  EngineOptions engine;
  plan::Shard shard;
  std::filesystem::path out;  // empty: a new folder under ./assay-runs
  bool resume = false;
  std::vector<std::filesystem::path> done_elsewhere;  // runs whose finished cases are left out
  std::vector<std::string> arguments;                 // as typed after "run"
};

// Refuses an --out that is in the way, before any time is spent.
void check_out_folder(const RunOptions& options);

// All of a run's record but its stack.
RunInfo describe_run(const RunOptions& options, const plan::Plan& plan);

struct OpenRun {
  // Throws UserError when another process is writing the run, or when resuming would mix in results from a
  // different stack, settings or selection.
  OpenRun(const RunOptions& options, const RunInfo& info, const std::vector<CaseRequest>& cases);

  bool is_resumed;
  Store store;
  platform::FileLock lock;
};

// What to tell the user of a run that stopped early.
std::string how_to_resume(const std::filesystem::path& folder);

}  // namespace assay::run
