#include "app/repro/setting.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/platform/system.h"
#include "app/run/interpreter.h"
#include "app/run/secrets.h"
#include "app/text/arguments.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::repro {
namespace {

constexpr std::string_view kVariablePrefix = "env.";

// `named` may be a path, a list of paths, FILE.py:BUILDER or a command.
void refuse_code_in(const std::filesystem::path& run, const std::string& named) {
  std::vector<std::string_view> paths = split_on(named, ":; ");
  paths.insert(paths.end(), {named, std::string_view(named).substr(0, named.rfind(':'))});
  for (const std::string_view path : paths) {
    std::error_code missing;
    const auto file = std::filesystem::canonical(path, missing);
    if (missing || *file.lexically_relative(std::filesystem::canonical(run)).begin() == "..") continue;
    throw UserError(
        fmt::format("{} names {} as code to run, but nothing inside a run folder is ever executed",
                    run.string(), file.string()));
  }
}

}  // namespace

Setting setting_of(const Store& store, const Settings& settings, const std::string& python,
                   const platform::Variables& given) {
  Setting setting{.variables = given};
  std::vector<std::string> code = settings.preloads;
  code.insert(code.end(), {settings.model_file, settings.torchbench_dir});
  for (const auto& [fact, value] : store.info().environment) {
    if (!fact.starts_with(kVariablePrefix)) continue;
    const std::string name = fact.substr(kVariablePrefix.size());
    if (given.contains(name)) continue;
    const bool is_several = value.find("; ") != std::string::npos;  // as a merge lists its parts' values
    if (is_several || run::is_withheld(value) || !run::is_allow_listed(name, value)) {
      setting.withheld.push_back(name);
    } else if (name != "PYTHONHASHSEED") {  // too late to set from inside a script
      setting.variables[name] = value;
      if (name == "CC" || name == "CXX" || value.find_first_of("/\\") != std::string::npos)
        code.push_back(value);
    }
  }
  const auto recorded = text::values_of(store.info().arguments, "--python");
  const bool uses_recorded = python.empty() && !recorded.empty();
  if (uses_recorded) code.push_back(recorded.back());
  for (const std::string& named : code) refuse_code_in(store.folder(), named);
  setting.python = run::find_interpreter(uses_recorded ? recorded.back() : python);
  return setting;
}

}  // namespace assay::repro
