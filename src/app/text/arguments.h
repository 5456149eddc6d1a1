// Reading a command line that was stored, or is only passed on.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace assay::text {

// The values of a flag, given as `--flag VALUE` or `--flag=VALUE`.
std::vector<std::string> values_of(const std::vector<std::string>& arguments, const std::string& flag);

// Each NAME=VALUE of --env. Throws UserError for anything else.
std::map<std::string, std::string> parse_variables(const std::vector<std::string>& assignments);

}  // namespace assay::text
