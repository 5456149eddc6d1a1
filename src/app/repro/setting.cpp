#include "app/repro/setting.h"

#include "app/platform/system.h"
#include "app/run/interpreter.h"
#include "app/run/secrets.h"
#include "app/run/stored_code.h"
#include "app/text/arguments.h"

namespace assay::repro {
namespace {

constexpr std::string_view kVariablePrefix = "env.";

}  // namespace

Setting setting_of(const Store& store, const Settings& settings, const std::string& python,
                   const platform::Variables& given) {
  Setting setting{.variables = given};
  std::vector<std::string> code = run::code_named_in(settings);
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
  auto recorded = text::values_of(store.info().arguments, "--python");
  if (store.info().extra.contains(kExecPython)) recorded = {store.info().extra.at(kExecPython)};
  const bool uses_recorded = python.empty() && !recorded.empty();
  if (uses_recorded) code.push_back(recorded.back());
  run::refuse_stored_code(code);
  setting.python = run::find_interpreter(uses_recorded ? recorded.back() : python);
  return setting;
}

}  // namespace assay::repro
