// The environment variables that Assay sets for its workers.
#pragma once

#include <string>

#include "app/platform/command.h"

namespace assay::run {

// The value that workers inherit: from `given` (--env), else from Assay's own environment.
std::string effective_variable(const platform::Variables& given, const std::string& name);

// What can change a result, as "env.NAME": the allow-listed variables, and all of `given` as it may be
// recorded.
platform::Variables recorded_variables(const platform::Variables& given);

// `given`, and defaults for what neither it nor Assay's own environment sets.
platform::Variables worker_variables(const platform::Variables& given, int jobs);

// What confines a worker to the visible device at `index`. Empty for a type of device with no such variable.
platform::Variables device_variables(const platform::Variables& given, const std::string& device, int index);

}  // namespace assay::run
