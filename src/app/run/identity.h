// Whether results may share a run: the same stack, the same settings.
#pragma once

#include <string>
#include <vector>

#include "app/run/engine.h"
#include "app/store/store.h"

namespace assay::run {

// Puts the stack into a run's record.
void record_stack(const Stack& stack, RunInfo& info);

// Adds to a run's record the sources that it lacks, and says whether there were any.
bool record_sources(const Sources& sources, RunInfo& info);
Sources sources_of(const RunInfo& info);

// Puts the cases of all shards into one shard's record, so that a merge knows what is missing.
void record_whole_plan(const std::vector<CaseRequest>& cases, RunInfo& info);
std::vector<CaseKey> whole_plan_of(const RunInfo& info);

// Each gives one difference in words, such as "torch was 2.11.0 and is 2.13.0", or an empty string.
std::string settings_difference(const Settings& before, const Settings& now);
// Among the files that both runs read.
std::string sources_difference(const RunInfo& before, const RunInfo& now);
// On one machine: any change at all.
std::string stack_difference(const RunInfo& before, const RunInfo& now);
// Between machines, where hardware, paths and file times differ even for one build. Only what both runs
// recorded is compared, except for preloads and variables.
std::string build_difference(const RunInfo& before, const RunInfo& now);

}  // namespace assay::run
