// Facts about this machine and this process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "app/platform/command.h"

namespace assay::platform {

std::filesystem::path own_executable();

// The program `name` (without ".exe") in one folder, or on PATH. Links are not followed.
std::optional<std::filesystem::path> find_program(const std::string& name,
                                                  const std::filesystem::path& folder);
std::optional<std::filesystem::path> find_program(const std::string& name);

Variables environment();
// Empty when it is not set.
std::string environment_variable(const std::string& name);

// Where this user's programs keep what they can rebuild.
std::filesystem::path user_cache_folder();

// Both respect the limits of a container.
int usable_cores();
std::int64_t available_memory_bytes();

// Rises each time the system kills a process for want of memory. Always 0 where that cannot be known.
std::int64_t out_of_memory_kills();
// Whether the process was ended in the way that the system uses for this.
bool was_killed_outright(const Exit& exit);
// Whether it was ended by another process, as a job scheduler does, and not by a crash.
bool was_stopped(const Exit& exit);

// Whether a process that has imported PyTorch can safely fork.
bool can_fork();

std::string operating_system_name();
std::string processor_name();

// The width of standard output if it is a terminal that can redraw a line.
std::optional<int> terminal_columns();
// Whether standard output is such a terminal and NO_COLOR is not set.
bool terminal_has_colour();

}  // namespace assay::platform
