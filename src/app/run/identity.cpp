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
constexpr std::string_view kSourcePrefix = "read.";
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

// The first of `extra` that starts with `prefix` and is in both runs, of which `differ` says so.
template <typename Differ>
std::string changed_files(const RunInfo& before, const RunInfo& now, std::string_view prefix, Differ differ) {
  for (const auto& [name, digest] : before.extra) {
    if (name.starts_with(prefix) && now.extra.contains(name) && differ(name, digest, now.extra.at(name))) {
      const std::string changed = name.substr(prefix.size());
      return prefix == kFilesPrefix ? fmt::format("the files of {} differ", changed) : changed + " differs";
    }
  }
  return "";
}

bool differ_at_all(const std::string& /*name*/, const std::string& before, const std::string& now) {
  return before != now;
}

// Other files that a case reads, such as a driver, may belong to the machine.
bool differ_as_code(const std::string& name, const std::string& before, const std::string& now) {
  return (name.starts_with(kFilesPrefix) || name.ends_with(".py")) &&
         portable_part(before) != portable_part(now);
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

bool record_sources(const Sources& sources, RunInfo& info) {
  const std::size_t known = info.extra.size();
  for (const auto& [path, digest] : sources) info.extra.emplace(std::string(kSourcePrefix) + path, digest);
  return info.extra.size() > known;
}

Sources sources_of(const RunInfo& info) {
  Sources sources;
  for (const auto& [name, digest] : info.extra) {
    if (name.starts_with(kSourcePrefix)) sources[name.substr(kSourcePrefix.size())] = digest;
  }
  return sources;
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

std::string sources_difference(const RunInfo& before, const RunInfo& now) {
  return changed_files(before, now, kSourcePrefix, differ_at_all);
}

std::string stack_difference(const RunInfo& before, const RunInfo& now) {
  auto difference = first_difference(before.environment, now.environment,
                                     [](const std::string& name, bool /*in_both*/) { return name != "os"; });
  if (difference.empty()) difference = changed_files(before, now, kFilesPrefix, differ_at_all);
  if (difference.empty() && before.fingerprint != now.fingerprint)
    difference = "the interpreter or its libraries have changed";
  if (!difference.empty()) return difference;
  const std::string edited = first_edited(sources_of(before));
  return edited.empty() ? "" : edited + ", or a variable that it names, has changed since a case read it";
}

std::string build_difference(const RunInfo& before, const RunInfo& now) {
  static const std::set<std::string> kOfTheMachine = {"os", "cpu", "cpu.capability", "driver",
                                                      "env.OMP_NUM_THREADS"};
  const bool both_recorded = !before.fingerprint.empty() && !now.fingerprint.empty();
  auto difference =
      first_difference(before.environment, now.environment, [&](const std::string& name, bool in_both) {
        if (!both_recorded || kOfTheMachine.contains(name) || name.starts_with("device.")) return false;
        return in_both || name.starts_with("preload.") || name.starts_with("env.");
      });
  for (const auto prefix : {kFilesPrefix, kSourcePrefix}) {
    if (difference.empty()) difference = changed_files(before, now, prefix, differ_as_code);
  }
  return difference;
}

}  // namespace assay::run
