// The interpreter and variables under which a run's fault is looked for again.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "app/platform/command.h"
#include "app/store/store.h"

namespace assay::repro {

struct Setting {
  std::filesystem::path python;
  platform::Variables variables;      // the script sets these itself
  std::vector<std::string> withheld;  // the run's other variables, of which it did not record one value
};

// The run's own, but for `python` if it is not empty and the variables in `given`. Throws UserError if the
// run names code that lies inside a run folder.
Setting setting_of(const Store& store, const Settings& settings, const std::string& python,
                   const platform::Variables& given);

}  // namespace assay::repro
