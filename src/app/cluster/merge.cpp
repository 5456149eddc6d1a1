#include "app/cluster/merge.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "app/run/case_log.h"
#include "app/run/identity.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::cluster {
namespace {

namespace fs = std::filesystem;

// Each save waits for the disk, and each case holds its calls in memory until it is saved.
constexpr std::size_t kCasesSavedAtOnce = 200;
constexpr std::size_t kMostShardsNamed = 20;

// Paths differ between machines. The contents of preloads are compared as part of the stack.
Settings without_paths(Settings settings) {
  settings.preloads.clear();
  settings.model_file.clear();
  settings.torchbench_dir.clear();
  return settings;
}

[[noreturn]] void refuse_pair(const std::string& problem, const Store& first, const Store& second,
                              const std::string& detail) {
  throw UserError(
      fmt::format("{}: {} and {} {}", problem, first.folder().string(), second.folder().string(), detail));
}

// Returns the sentence about missing shards.
std::string check_shards(const std::vector<Store>& parts) {
  std::map<int, const Store*> by_index;
  for (const auto& part : parts) {
    const RunInfo& info = part.info();
    if (info.shards <= 1) continue;
    const Store& first = by_index.empty() ? part : *by_index.begin()->second;
    if (first.info().shards != info.shards) {
      refuse_pair("mismatched shards", first, part,
                  fmt::format("are parts of {} and of {}", first.info().shards, info.shards));
    }
    if (run::whole_plan_of(first.info()) != run::whole_plan_of(info)) {
      refuse_pair("mismatched shards", first, part, "were cut from different selections");
    }
    if (const auto [other, added] = by_index.emplace(info.shard, &part); !added) {
      refuse_pair("duplicated shard", *other->second, part,
                  fmt::format("are both {}/{}", info.shard, info.shards));
    }
  }
  const int count = by_index.empty() ? 0 : by_index.begin()->second->info().shards;
  std::vector<std::string> missing;
  for (int index = 1; index <= count; ++index) {
    if (!by_index.contains(index)) missing.push_back(fmt::format("{}/{}", index, count));
  }
  if (missing.empty()) return "";
  return fmt::format("missing {} {}", missing.size() == 1 ? "shard" : "shards",
                     first_few(missing, kMostShardsNamed));
}

void check_no_case_twice(const std::vector<Store>& parts) {
  std::map<CaseKey, const Store*> finished;
  for (const auto& part : parts) {
    for (const CaseKey& key : part.finished()) {
      if (const auto [other, added] = finished.emplace(key, &part); !added) {
        refuse_pair("duplicated case", *other->second, part, "both hold " + case_label(key));
      }
    }
  }
}

RunInfo merged_info(const std::vector<Store>& parts) {
  RunInfo info{.command = "merge", .settings = parts.front().info().settings};
  std::map<std::string, std::set<std::string>> values;  // machines may differ
  for (const auto& part : parts) {
    const RunInfo& own = part.info();
    if (info.fingerprint.empty()) info.fingerprint = own.fingerprint;
    info.started = info.started.empty() ? own.started : std::min(info.started, own.started);
    info.arguments.push_back(part.folder().string());
    info.extra.insert(own.extra.begin(), own.extra.end());
    for (const auto& [name, value] : own.environment) values[name].insert(value);
  }
  for (const auto& [name, all] : values) info.environment[name] = fmt::format("{}", fmt::join(all, "; "));
  return info;
}

// Returns `target`, or nothing if the part lacks the file or folder. Links are not followed.
std::string copy_stored(const Store& part, const std::string& stored, const Store& whole,
                        const std::string& target) {
  const auto source = part.resolve(stored);
  if (!source) return "";
  const auto copy = whole.folder() / target;
  fs::create_directories(copy.parent_path());
  fs::copy(
      *source, copy,
      fs::copy_options::recursive | fs::copy_options::skip_symlinks | fs::copy_options::overwrite_existing);
  return target;
}

}  // namespace

void check_same_stack(const Store& whole, const Store& part) {
  if (const auto difference = run::build_difference(whole.info(), part.info()); !difference.empty()) {
    refuse_pair("mismatched runs", whole, part, "tested different stacks: " + difference);
  }
  if (whole.info().fingerprint.empty() || part.info().fingerprint.empty()) return;  // imported
  const auto difference =
      run::settings_difference(without_paths(whole.info().settings), without_paths(part.info().settings));
  if (!difference.empty())
    refuse_pair("mismatched runs", whole, part, "have different settings: " + difference);
}

void absorb(Store& whole, const Store& part) {
  const std::set<CaseKey> finished = whole.finished();
  auto results = part.load();
  std::erase_if(results, [&](const CaseResult& result) { return finished.contains(result.key); });
  for (std::size_t first = 0; first < results.size(); first += kCasesSavedAtOnce) {
    std::vector<CaseRequest> requests;
    std::vector<CaseResult> batch;
    part.snapshot([&] {
      for (std::size_t i = first; i < std::min(results.size(), first + kCasesSavedAtOnce); ++i) {
        CaseResult& result = batch.emplace_back(std::move(results[i]));
        requests.push_back({.key = result.key, .settings = part.settings(result.key)});
        result.calls = part.calls(result.key);
      }
    });
    for (auto& result : batch) {
      result.log = copy_stored(part, result.log, whole, run::log_path_of(result.key));
      result.evidence_dir = copy_stored(part, result.evidence_dir, whole, run::evidence_path_of(result.key));
    }
    whole.plan(requests);
    whole.save_all(batch);
  }
}

Merged merge_runs(const MergeOptions& options) {
  std::vector<Store> parts;
  parts.reserve(options.runs.size());
  for (const auto& folder : options.runs) parts.push_back(Store::open(folder));
  Merged merged{.missing = check_shards(parts)};
  const auto measured =
      std::ranges::find_if(parts, [](const Store& part) { return !part.info().fingerprint.empty(); });
  for (const auto& part : parts) check_same_stack(measured == parts.end() ? part : *measured, part);
  check_no_case_twice(parts);
  if (!merged.missing.empty() && !options.allow_missing) {
    throw UserError(merged.missing + "; --allow-missing merges the rest, with those cases as not_run");
  }

  Store whole = Store::create(options.out, merged_info(parts));
  const auto shard = std::ranges::find_if(parts, [](const Store& part) { return part.info().shards > 1; });
  // Every case is there as not_run first, so that a merge which is cut short cannot meet expectations.
  std::vector<CaseResult> planned;
  if (shard != parts.end()) {
    for (const auto& key : run::whole_plan_of(shard->info())) planned.push_back({.key = key});
  }
  for (const auto& part : parts) {
    for (const auto& result : part.load()) planned.push_back({.key = result.key});
  }
  whole.save_all(planned);
  for (const auto& part : parts) absorb(whole, part);
  for (const auto& result : whole.load()) {
    ++merged.cases;
    if (result.status == status::kNotRun) ++merged.not_run;
  }
  return merged;
}

}  // namespace assay::cluster
