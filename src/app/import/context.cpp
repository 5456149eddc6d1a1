#include "app/import/context.h"

#include <algorithm>
#include <array>

#include "app/formats/result_table.h"

namespace assay::import {
namespace {

struct ScenarioField {
  std::vector<std::string> Mentions::*values;
  std::string CaseKey::*value;
};
constexpr ScenarioField kDtypeField{&Mentions::dtypes, &CaseKey::dtype};
constexpr ScenarioField kModeField{&Mentions::modes, &CaseKey::mode};
constexpr std::array kScenarioFields{ScenarioField{&Mentions::suites, &CaseKey::suite}, kDtypeField,
                                     kModeField, ScenarioField{&Mentions::devices, &CaseKey::device}};

void add_once(std::vector<std::string>& values, const std::string& value) {
  if (!value.empty() && value != kEvery && std::ranges::count(values, value) == 0) values.push_back(value);
}

}  // namespace

void Context::set_heading(const Mentions& scenario) {
  for (const ScenarioField& field : kScenarioFields) {
    if ((scenario.*field.values).empty()) continue;
    heading_.*field.values = scenario.*field.values;
    (command_.*field.value).clear();
    for (const std::string& value : scenario.*field.values) add_once(ever_named_.*field.values, value);
  }
}

void Context::set_every_scenario() { heading_.dtypes = heading_.modes = {kEvery}; }

void Context::set_command(const CaseKey& key) {
  command_ = completed(key, {.device = command_.device});
  command_.model.clear();
  if (first_device_.empty()) first_device_ = key.device;
}

void Context::start_reply() {
  for (const ScenarioField& field : {kDtypeField, kModeField}) {
    if ((ever_named_.*field.values).size() != 1) (heading_.*field.values).clear();
  }
  command_ = {.device = command_.device};
}

std::vector<CaseKey> Context::of_listed(const CaseKey& key, const Mentions& on_line) const {
  const CaseKey on_this_line = completed(key, on_line.single());
  const CaseKey around = completed(completed(heading_.single(), command_), given_);
  // A heading that names several suites leaves the choice to the suites' lists.
  const bool suite_is_open = on_this_line.suite.empty() && heading_.suites.size() > 1;
  std::vector<CaseKey> keys{completed(on_this_line, around)};
  if (suite_is_open) keys[0].suite.clear();
  for (const ScenarioField& field : {kDtypeField, kModeField}) {
    const auto& values = (on_line.*field.values).empty() ? heading_.*field.values : on_line.*field.values;
    if (!(key.*field.value).empty() || values.size() < 2) continue;
    std::vector<CaseKey> product;
    for (const CaseKey& each : keys) {
      for (const std::string& value : values) product.emplace_back(each).*field.value = value;
    }
    keys = std::move(product);
  }
  return keys;
}

CaseKey Context::of_logged(const CaseKey& key) const {
  CaseKey logged = completed(completed(completed(key, command_), heading_.single()), given_);
  if (logged.dtype == kEvery) logged.dtype.clear();
  return logged;
}

void Context::complete(std::vector<Claim>& claims, const ModelNames& names) const {
  Mentions all = ever_named_;
  std::string device = first_device_;
  for (const Claim& claim : claims) {
    if (device.empty()) device = claim.key.device;
    if (claim.kind != Claim::Kind::kResult) continue;
    if (all.dtypes.size() < 16) add_once(all.dtypes, claim.key.dtype);
    if (all.modes.size() < 16) add_once(all.modes, claim.key.mode);
  }
  const auto choices = [](const std::string& value, const std::vector<std::string>& every) {
    if (value != kEvery) return std::vector{value};
    return every.empty() ? std::vector<std::string>{""} : every;
  };
  std::vector<Claim> expanded;
  expanded.reserve(claims.size());
  for (Claim& claim : claims) {
    CaseKey& key = claim.key;
    if (!claim.is_sweep()) {
      if (key.suite.empty() || key.suite == kEvery) key.suite = names.suite_of(key.model);
      // A reproducing command often comes below the list that it is for.
      key = completed(key, {.suite = command_.suite, .device = device});
    }
    for (const std::string& dtype : choices(key.dtype, all.dtypes)) {
      for (const std::string& mode : choices(key.mode, all.modes)) {
        CaseKey& added = expanded.emplace_back(claim).key;
        added.dtype = dtype_on(dtype, key.device);
        added.mode = mode;
      }
    }
  }
  claims = std::move(expanded);
}

}  // namespace assay::import
