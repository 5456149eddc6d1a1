// Upstream's commands, as people paste them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/results/case.h"

namespace assay::import {

struct PastedCommand {
  CaseKey key;  // no model for a whole suite; only the device for a template with $variables in it
  bool damaged = false;
};

bool starts_command(std::string_view line);
// Nothing for a line that holds no accuracy command.
std::optional<PastedCommand> read_command(std::string_view line);

}  // namespace assay::import
