// Run folders come from other people, so no code inside one ever runs.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "app/platform/command.h"
#include "core/results/case.h"

namespace assay::run {

// The outermost run folder that holds `path` or is it, by its name or behind its links.
std::optional<std::filesystem::path> run_folder_around(const std::filesystem::path& path);

// The settings that can name code. A preload that is a module's name is checked by the worker that finds it.
std::vector<std::string> code_named_in(const Settings& settings);
std::vector<std::string> code_named_in(const platform::Variables& variables);

// Throws UserError if one of `named` leads into any run folder. Each may be a path, a list of paths,
// FILE.py:BUILDER, KEY=PATH or a command.
void refuse_stored_code(const std::vector<std::string>& named);

}  // namespace assay::run
