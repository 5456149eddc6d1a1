// Turns names as typed into Assay's own. Each function throws UserError, with the nearest valid name.
#pragma once

#include <string>
#include <vector>

#include "core/results/case.h"

namespace assay::plan {

// Each takes comma-separated lists in any letter case, or "all", and gives each name once.
std::vector<std::string> checked_dtypes(const std::vector<std::string>& lists);
std::vector<std::string> checked_op_dtypes(const std::vector<std::string>& lists);
std::vector<std::string> checked_modes(const std::vector<std::string>& lists);
std::vector<std::string> checked_checks(const std::vector<std::string>& lists);

// One of `valid`, in any letter case.
std::string checked_name(const std::string& kind, const std::string& typed,
                         const std::vector<std::string>& valid);

// The suite and model of "timm:NAME" or "FILE.py[:BUILDER]". A bare name gets no suite.
CaseKey parse_model(const std::string& typed);
// "FILE.py[:BUILDER]" with the file, which must exist, made absolute.
std::string absolute_model_file(const std::string& typed);

// The folder that the NAME of llm:NAME means, or empty for a model type or hub id. A bare word is never a
// folder, so that a suite means the same in every working directory. Throws UserError for a missing one.
std::string absolute_model_folder(const std::string& name);

// A file made absolute, or a module's name as it is.
std::string checked_preload(const std::string& typed);

}  // namespace assay::plan
