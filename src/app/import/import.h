// `assay import`: other tools' results as a run.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "app/import/model_names.h"
#include "core/results/case_result.h"

namespace assay::import {

struct Imported {
  std::vector<CaseResult> cases;
  std::map<std::string, std::string> environment;
  std::vector<std::string> not_understood;
  std::vector<std::string> remarks;
};

// Files in the order given, and the result files of a folder in the order of their paths. `given` fills
// what a file does not say. Throws UserError for a file that cannot be read, when two files disagree, and
// when there are no results.
Imported import_files(const std::vector<std::filesystem::path>& paths, const CaseKey& given,
                      ModelNames names);

// The counts by status, then the remarks and the lines that were not understood.
std::string describe(const Imported& imported, const std::filesystem::path& run);

}  // namespace assay::import
