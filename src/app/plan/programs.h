// Which generated programs a selection means.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "app/plan/selection.h"
#include "core/fuzz/program.h"

namespace assay::plan {

// `place` starts the message of the UserError for a name that is no program's.
fuzz::Program program_named(const std::string& name, const std::string& place = "");

// No modes at all admit every program.
bool has_mode_among(const fuzz::Program& program, const std::vector<std::string>& modes);

// The names of `count` programs, from the number `first` on.
std::vector<std::string> program_names(std::int64_t first, std::int64_t count,
                                       const std::vector<std::string>& modes);

// Throws UserError for flags that need the fuzz suite and lack it, or that it cannot obey.
void check_fuzz_flags(const Selection& selection, const Plan& plan);

}  // namespace assay::plan
