#include "app/run/identity.h"

#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "app/run/events.h"
#include "app/run/fingerprint.h"

namespace assay::run {
namespace {

using Facts = std::map<std::string, std::string>;

constexpr std::string_view kFilesPrefix = "files.";
constexpr const char* kWholePlan = "plan";

// The first fact that differs, among those that `matters` accepts. It is told whether both sides have it.
template <typename Matters>
std::string first_difference(const Facts& before, const Facts& now, Matters matters) {
  Facts all = before;
  all.insert(now.begin(), now.end());
  const auto value_in = [](const Facts& facts, const std::string& name) {
    return facts.contains(name) ? facts.at(name) : "absent";
  };
  for (const auto& [name, any] : all) {
    if (value_in(before, name) == value_in(now, name)) continue;
    if (!matters(name, before.contains(name) && now.contains(name))) continue;
    return fmt::format("{} was {} and is {}", name, value_in(before, name), value_in(now, name));
  }
  return "";
}

template <typename Part>
std::string changed_package(const RunInfo& before, const RunInfo& now, Part part) {
  for (const auto& [name, digest] : before.extra) {
    if (name.starts_with(kFilesPrefix) && now.extra.contains(name) &&
        part(digest) != part(now.extra.at(name))) {
      return fmt::format("the files of {} differ", name.substr(kFilesPrefix.size()));
    }
  }
  return "";
}

Facts facts_of(const Settings& settings) {
  const Json json = settings;
  Facts facts;
  for (const auto& [name, value] : json.items()) facts[name] = json_text(value);
  return facts;
}

}  // namespace

void record_stack(const Stack& stack, RunInfo& info) {
  info.environment = stack.environment;
  info.fingerprint = stack.fingerprint;
  for (const auto& [package, digest] : stack.files) info.extra[std::string(kFilesPrefix) + package] = digest;
}

void record_whole_plan(const std::vector<CaseRequest>& cases, RunInfo& info) {
  std::set<CaseKey> keys;
  for (const auto& request : cases) keys.insert(request.key);
  info.extra[kWholePlan] = json_line(keys);
}

std::vector<CaseKey> whole_plan_of(const RunInfo& info) {
  if (!info.extra.contains(kWholePlan)) return {};
  return Json::parse(info.extra.at(kWholePlan)).get<std::vector<CaseKey>>();
}

std::string settings_difference(const Settings& before, const Settings& now) {
  return first_difference(facts_of(before), facts_of(now),
                          [](const auto& /*name*/, bool /*in_both*/) { return true; });
}

std::string stack_difference(const RunInfo& before, const RunInfo& now) {
  auto difference = first_difference(before.environment, now.environment,
                                     [](const std::string& name, bool /*in_both*/) { return name != "os"; });
  if (difference.empty()) difference = changed_package(before, now, std::identity());
  if (difference.empty() && before.fingerprint != now.fingerprint)
    return "the interpreter, its libraries or a variable that a preload or model file reads has changed";
  return difference;
}

std::string build_difference(const RunInfo& before, const RunInfo& now) {
  static const std::set<std::string> kOfTheMachine = {"os", "cpu", "cpu.capability", "driver",
                                                      "env.OMP_NUM_THREADS"};
  const bool both_recorded = !before.fingerprint.empty() && !now.fingerprint.empty();
  const auto difference =
      first_difference(before.environment, now.environment, [&](const std::string& name, bool in_both) {
        if (!both_recorded || kOfTheMachine.contains(name) || name.starts_with("device.")) return false;
        return in_both || name.starts_with("preload.") || name.starts_with("env.");
      });
  return difference.empty() ? changed_package(before, now, portable_part) : difference;
}

}  // namespace assay::run
