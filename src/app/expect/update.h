// Brings expected-accuracy files up to date with a run.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "app/triage/causes.h"

namespace assay {

// Rewrites the statuses that changed and appends new models; comments, order and other cells stay as they
// are. Cases with no verdict, and those that a known issue or cause excuses, are left alone. `path` is a
// file, which is created if need be, or a folder. Returns one line for each change.
std::vector<std::string> update_expectations(const std::filesystem::path& path,
                                             const std::vector<CaseResult>& results,
                                             std::span<const Cause> causes, const std::string& backend);

}  // namespace assay
