#pragma once

#include <memory>

#include "app/bisect/history.h"

namespace assay::bisect {

// From the good version to the bad one. `install` is a shell command with {} for the version.
std::unique_ptr<History> version_list(std::vector<std::string> versions, std::string install);

}  // namespace assay::bisect
