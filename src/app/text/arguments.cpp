#include "app/text/arguments.h"

#include "core/user_error.h"

namespace assay::text {

std::vector<std::string> values_of(const std::vector<std::string>& arguments, const std::string& flag) {
  std::vector<std::string> values;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == flag && i + 1 < arguments.size()) {
      values.push_back(arguments[++i]);
    } else if (arguments[i].starts_with(flag + "=")) {
      values.push_back(arguments[i].substr(flag.size() + 1));
    }
  }
  return values;
}

std::map<std::string, std::string> parse_variables(const std::vector<std::string>& assignments) {
  std::map<std::string, std::string> variables;
  for (const std::string& assignment : assignments) {
    const auto equals = assignment.find('=');
    if (equals == 0 || equals == std::string::npos) throw UserError("--env takes NAME=VALUE");
    variables[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return variables;
}

}  // namespace assay::text
