#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <uv.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <limits>
#include <sstream>

#include "app/platform/system.h"

namespace assay::platform {
namespace {

namespace fs = std::filesystem;

// The number after `label` at the start of a line of a /proc or /sys file, or with no label its first number.
std::optional<std::int64_t> kernel_figure(const fs::path& file, const std::string& label = "") {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    std::int64_t figure = 0;
    if (line.starts_with(label) && std::istringstream(line.substr(label.size())) >> figure) return figure;
  }
  return std::nullopt;
}

// This process's control groups for `controller`, of version 1 or 2, and all their ancestors.
std::vector<fs::path> control_groups(const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream lines("/proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    fs::path folder = fs::path("/sys/fs/cgroup") / controllers;
    folders.push_back(folder);
    for (const auto& part : fs::path(group).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

}  // namespace

Command shell_command(const std::string& line) { return {.arguments = {"/bin/sh", "-c", line}}; }

std::string describe(const Exit& exit) {
  if (exit.signal == 0) return fmt::format("exited with code {}", exit.code);
  return fmt::format("was killed by signal {} ({})", exit.signal, strsignal(exit.signal));
}

std::optional<fs::path> find_program(const std::string& name, const fs::path& folder) {
  auto path = folder / name;
  std::error_code unreadable;
  if (fs::is_regular_file(path, unreadable) && access(path.c_str(), X_OK) == 0) return path;
  return std::nullopt;
}

std::optional<fs::path> find_program(const std::string& name) {
  if (fs::path(name).has_parent_path()) return find_program(name, {});
  std::istringstream folders(environment_variable("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (auto found = find_program(name, folder)) return found;
  }
  return std::nullopt;
}

fs::path user_cache_folder() {
  if (const auto chosen = environment_variable("XDG_CACHE_HOME"); !chosen.empty()) return chosen;
  const auto home = environment_variable("HOME");
  return home.empty() ? fs::temp_directory_path() / fmt::format("cache-{}", getuid())
                      : fs::path(home) / ".cache";
}

int usable_cores() {
  std::int64_t cores = uv_available_parallelism();
  for (const auto& group : control_groups("cpu")) {
    std::int64_t quota = kernel_figure(group / "cpu.cfs_quota_us").value_or(0);
    std::int64_t period = kernel_figure(group / "cpu.cfs_period_us").value_or(0);
    std::ifstream(group / "cpu.max") >> quota >> period;
    if (quota > 0 && period > 0) cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(cores);
}

std::int64_t available_memory_bytes() {
  const auto kibibytes = kernel_figure("/proc/meminfo", "MemAvailable:");
  auto bytes = kibibytes ? *kibibytes * 1024 : static_cast<std::int64_t>(uv_get_total_memory());
  for (const auto& group : control_groups("memory")) {
    // File pages can be reclaimed, so only anonymous memory counts as used.
    const auto used = kernel_figure(group / "memory.stat", "anon ").value_or(0) +
                      kernel_figure(group / "memory.stat", "total_rss ").value_or(0);
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (const auto limit = kernel_figure(group / file)) bytes = std::min(bytes, *limit - used);
    }
  }
  return bytes;
}

std::int64_t out_of_memory_kills() { return kernel_figure("/proc/vmstat", "oom_kill ").value_or(0); }

bool was_killed_outright(const Exit& exit) { return exit.signal == SIGKILL; }

bool was_stopped(const Exit& exit) {
  return exit.signal == SIGTERM || exit.signal == SIGKILL || exit.signal == SIGHUP;
}

bool can_fork() {
#ifdef __APPLE__
  return false;  // its system frameworks do not survive a fork
#else
  return true;
#endif
}

std::optional<int> terminal_columns() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || environment_variable("TERM") == "dumb")
    return std::nullopt;
  return size.ws_col == 0 ? 80 : size.ws_col;
}

}  // namespace assay::platform
