// The parts of system.h that libuv makes the same everywhere.
#include "app/platform/system.h"

#include <fmt/core.h>
#include <uv.h>

#include <array>
#include <span>

namespace assay::platform {

std::filesystem::path own_executable() {
  std::array<char, 32768> path{};
  std::size_t size = path.size();
  uv_exepath(path.data(), &size);
  return path.data();
}

Variables environment() {
  uv_env_item_t* items = nullptr;
  int count = 0;
  uv_os_environ(&items, &count);
  Variables variables;
  for (const auto& item : std::span(items, count)) variables.emplace(item.name, item.value);
  uv_os_free_environ(items, count);
  return variables;
}

std::string environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

std::string operating_system_name() {
  uv_utsname_t name{};
  uv_os_uname(&name);
  return fmt::format("{} {} {}", std::data(name.sysname), std::data(name.release), std::data(name.machine));
}

std::string processor_name() {
  uv_cpu_info_t* processors = nullptr;
  int count = 0;
  if (uv_cpu_info(&processors, &count) < 0 || count == 0) return "unknown";
  std::string name = processors->model;
  uv_free_cpu_info(processors, count);
  return name;
}

bool terminal_has_colour() { return terminal_columns() && environment_variable("NO_COLOR").empty(); }

}  // namespace assay::platform
