// The Python that workers run in.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "app/platform/command.h"

namespace assay::run {

// `requested` (--python) if given, else ASSAY_PYTHON, else the python beside the executable, else the one on
// PATH. The path is absolute. Throws UserError when there is none.
std::filesystem::path find_interpreter(const std::string& requested);

// Like `python -m MODULE ARGUMENTS...` for a module of the assay package, but `python` need not have Assay
// installed, and the current folder cannot shadow a package. If the package cannot be loaded there, the
// command exits with code 2 and says why in the last line of its standard error.
platform::Command module_command(const std::filesystem::path& python, const std::string& module,
                                 const std::vector<std::string>& arguments);

}  // namespace assay::run
