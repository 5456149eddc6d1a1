// The counts and lists that several formats show.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "app/triage/triaged_run.h"

namespace assay {

struct StatusCount {
  std::string status;
  std::int64_t count = 0;
};

// Passes first, then the commonest.
std::vector<StatusCount> count_statuses(std::span<const CaseResult> cases);
// "40 cases: 26 pass, 14 fail_accuracy"
std::string status_line(std::span<const CaseResult> cases);
std::map<std::string, Coverage> total_coverage(std::span<const CaseResult> cases);

// "bfloat16 inference cpu"
std::string scenario_label(const CaseResult& result);
// The labels of a cause's models, each once, in the run's order.
std::vector<std::string> models_of(const TriagedRun& run, const Cause& cause);

// "upstream's rule passes 12 of these 14"; empty if it passes none, or the cause fails nothing.
std::string missed_upstream_note(const TriagedRun& run, const Cause& cause);

}  // namespace assay
