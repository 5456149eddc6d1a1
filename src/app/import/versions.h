// The versions that a bug report lists.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace assay::import {

// Whether the line gives the version or commit of something. Those of PyTorch, its libraries, the driver,
// the compiler and the OS are added to `environment`; nothing else is, since a paste may hold secrets.
bool read_version(std::string_view line, std::map<std::string, std::string>& environment);

}  // namespace assay::import
