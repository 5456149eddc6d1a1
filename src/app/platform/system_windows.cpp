#include <fmt/core.h>
#include <uv.h>
#include <windows.h>

#include <sstream>

#include "app/platform/system.h"

namespace assay::platform {

Command shell_command(const std::string& line) {
  return {.arguments = {"cmd.exe", "/d", "/s", "/c", '"' + line + '"'}, .verbatim = true};
}

std::string describe(const Exit& exit) {
  // A crash shows as an NTSTATUS, which is known by its hex digits.
  if (exit.code < 0) return fmt::format("crashed with status {:#x}", static_cast<unsigned>(exit.code));
  return fmt::format("exited with code {}", exit.code);
}

std::optional<std::filesystem::path> find_program(const std::string& name,
                                                  const std::filesystem::path& folder) {
  std::error_code unreadable;
  for (const auto& path : {folder / (name + ".exe"), folder / name}) {
    if (std::filesystem::is_regular_file(path, unreadable)) return path;
  }
  return std::nullopt;
}

std::optional<std::filesystem::path> find_program(const std::string& name) {
  if (std::filesystem::path(name).has_parent_path()) return find_program(name, {});
  std::istringstream folders(environment_variable("PATH"));
  for (std::string folder; std::getline(folders, folder, ';');) {
    if (auto found = find_program(name, folder)) return found;
  }
  return std::nullopt;
}

std::filesystem::path user_cache_folder() {
  const auto folder = environment_variable("LOCALAPPDATA");
  return folder.empty() ? std::filesystem::temp_directory_path() : std::filesystem::path(folder);
}

int usable_cores() { return static_cast<int>(uv_available_parallelism()); }

std::int64_t available_memory_bytes() { return static_cast<std::int64_t>(uv_get_free_memory()); }

// Windows fails the allocation instead of killing a process.
std::int64_t out_of_memory_kills() { return 0; }

bool was_killed_outright(const Exit& /*exit*/) { return false; }

// An exit code does not say so.
bool was_stopped(const Exit& /*exit*/) { return false; }

bool can_fork() { return false; }

std::optional<int> terminal_columns() {
  HANDLE console = GetStdHandle(STD_OUTPUT_HANDLE);
  DWORD mode = 0;
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (GetConsoleMode(console, &mode) == 0 || GetConsoleScreenBufferInfo(console, &screen) == 0 ||
      SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) == 0) {
    return std::nullopt;
  }
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

}  // namespace assay::platform
