// What changed from one run to another.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <vector>

#include "app/triage/triaged_run.h"

namespace assay {

// In the order that they are shown.
enum class Change {
  kNewlyFailing,        // it passed, or was not in the old run
  kFailingDifferently,  // with another status, or a further cause
  kMissing,             // the new run has no result for it
  kStillFailing,
  kNotRechecked,  // it passes, but without a check that it failed
  kFixed,
  kSkipped,
  kNewPassing,
  kUnchanged,
};

// Either side is null when that run lacks the case.
struct CaseChange {
  Change change = Change::kUnchanged;
  const CaseResult* before = nullptr;
  const CaseResult* after = nullptr;

  [[nodiscard]] const CaseResult& latest() const { return after != nullptr ? *after : *before; }
};

// An op that is sound in both runs, with its sharpest move.
struct MovedScore {
  std::string check;
  std::string op;
  double before = 0;
  double after = 0;
  const CaseResult* example = nullptr;
  int cases = 0;
};

struct ChangedFact {
  std::string name;
  std::string before;  // empty when the run does not record it
  std::string after;
};

// Points into both runs.
struct RunDiff {
  std::string old_name;
  std::string new_name;
  std::vector<CaseChange> cases;
  std::vector<const Cause*> new_causes;
  std::vector<const Cause*> gone_causes;
  std::vector<const Cause*> unchecked_causes;  // old ones that the new run did not look for
  std::vector<MovedScore> moved_scores;
  std::vector<ChangedFact> environment;

  [[nodiscard]] std::size_t count(Change change) const;
  // Whether the new run has a failure that the old one did not, or lacks one of its cases.
  [[nodiscard]] bool regressed() const;
};

RunDiff diff_runs(const TriagedRun& old_run, const TriagedRun& new_run);

// `format` is text, json or markdown.
void write_diff(std::ostream& out, const RunDiff& diff, const std::string& format);

}  // namespace assay
