#include "app/run/interpreter.h"

#include <fmt/core.h>

#include <optional>

#include "app/platform/system.h"
#include "app/run/stored_code.h"
#include "core/user_error.h"

namespace assay::run {
namespace {

std::optional<std::filesystem::path> python_beside_assay() {
  const auto folder = platform::own_executable().parent_path();
  const auto python = platform::find_program("python", folder);
  return python ? python : platform::find_program("python3", folder);
}

}  // namespace

std::filesystem::path find_interpreter(const std::string& requested) {
  const auto named = requested.empty() ? platform::environment_variable("ASSAY_PYTHON") : requested;
  if (!named.empty()) {
    if (const auto found = platform::find_program(named)) return std::filesystem::absolute(*found);
    std::error_code unreadable;
    throw UserError(fmt::format(
        "{} '{}' is not a program that can be run{}", requested.empty() ? "ASSAY_PYTHON" : "--python", named,
        std::filesystem::is_directory(named, unreadable) ? "; name the python inside that folder" : ""));
  }
  for (const auto& found :
       {python_beside_assay(), platform::find_program("python"), platform::find_program("python3")}) {
    if (found) return std::filesystem::absolute(*found);
  }
  throw UserError("no python found; name the one that has PyTorch with --python or ASSAY_PYTHON");
}

platform::Command module_command(const std::filesystem::path& python, const std::string& module,
                                 const std::vector<std::string>& arguments) {
  static const std::string kBootstrap{
#include "resources/bootstrap.py.inc"
  };
  const auto home = python_beside_assay().value_or(python);
  // The script travels in the environment so that process listings stay readable.
  platform::Command command{
      .arguments = {python.string(), "-c", "import os; exec(os.environ.pop('ASSAY_BOOTSTRAP'))", module},
      .environment = {
          {"ASSAY_BOOTSTRAP", kBootstrap},
          {"ASSAY_HOME_PYTHON", home.parent_path() == python.parent_path() ? "" : home.string()}}};
  // Python imports from its current folder, and so do the interpreters that PyTorch starts.
  if (const auto run = run_folder_around(".")) command.directory = run->parent_path();
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  return command;
}

}  // namespace assay::run
