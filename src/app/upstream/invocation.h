// The two ways to start upstream: a suite's script with flags, and Intel's wrapper with positional arguments.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "app/upstream/flags.h"
#include "core/results/case.h"

namespace assay::upstream {

// The suite of "timm_models", or of a script's path such as "benchmarks\dynamo\timm_models.py"; else empty.
std::string suite_of_script(const std::string& word);

// What inductor_xpu_test.sh makes of its ten arguments.
struct WrapperCall {
  std::string suite;
  std::vector<std::string> flags;
  std::string card;
  std::filesystem::path stem;  // of its CSV and logs, relative to the workspace
};
// Missing and empty arguments take the script's defaults. Throws UserError for one that is not valid.
WrapperCall expand_wrapper_call(std::vector<std::string> arguments);

// The dtype, mode and last device that the flags ask for; empty if they name no mode or device. The dtype
// may be kDefaultAmp. Throws UserError when flags contradict each other.
CaseKey scenario_of(const Flags& flags);

}  // namespace assay::upstream
