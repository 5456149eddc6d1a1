// The text of repro.py.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/platform/command.h"
#include "app/repro/crash.h"
#include "app/repro/draft.h"

namespace assay::repro {

inline constexpr const char* kScriptName = "repro.py";
inline constexpr const char* kInputsName = "inputs.safetensors";
// While the fault is there, a line of the script's standard error starts with this. A crash has no such line.
inline constexpr const char* kWrongPrefix = "wrong: ";
// With this argument a script runs its program without compiling it.
inline constexpr const char* kEagerFlag = "--eager";

struct ScriptContext {
  std::string claim;
  CaseKey key;
  Settings settings;
  std::int64_t seed = 0;
  platform::Variables variables;
  std::vector<std::string> withheld;  // variables that the run had, but whose values it did not record
  std::optional<Crash> crash;         // which the script then only has to bring about
  bool imports_model = false;
};

// Whatever came from a user or a run folder appears in it only inside string literals.
std::string script_text(const Draft& draft, const ScriptContext& context);

}  // namespace assay::repro
