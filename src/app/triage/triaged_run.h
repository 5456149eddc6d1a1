// A run as the commands that read one want it: its cases, with their causes worked out.
#pragma once

#include <filesystem>
#include <vector>

#include "app/store/store.h"
#include "app/triage/causes.h"

namespace assay {

struct TriagedRun {
  // Opens the run for reading.
  explicit TriagedRun(const std::filesystem::path& folder);

  Store store;
  std::vector<CaseResult> cases;  // without their calls
  std::vector<Cause> causes;
};

}  // namespace assay
