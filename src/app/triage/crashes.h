// Errors as what they have in common from one model to the next.
#pragma once

#include <string>

#include "core/results/case_result.h"

namespace assay {

// The error's first line, with the next where that only introduces it, cut to a title's length.
std::string error_gist(const std::string& error);

// The gist without the model's name, paths, addresses, numbers, shapes and generated names.
std::string normalised_error(const CaseResult& result);

}  // namespace assay
