// Sorts a run's cases by what was expected of them.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "app/expect/expectations.h"
#include "app/triage/triaged_run.h"
#include "core/results/case_result.h"

namespace assay {

enum class Standing { kPassed, kRealFailure, kExpectedFailure, kNewlyPassing, kNew, kNotRun, kSkipped };

// passed, real_failure, expected_failure, newly_passing, new, not_run, skipped
std::string name_of(Standing standing);

struct SortedCase {
  CaseKey key;
  std::string status;
  Standing standing = Standing::kPassed;
  std::string expected;      // the expected status or cause; empty if there is none
  std::string issue;         // its link
  bool known_issue = false;  // excused by a known issue or cause, rather than by a baseline
};

// Who knows which cases a run should hold.
enum class Roster {
  kPlanned,   // Assay planned the run, so a lost case is there as not_run, and others were not selected
  kExpected,  // an imported run: upstream leaves no row for a crash, so every expected model must be there
};

struct Gate {
  // cases[i] is results[i]; expected cases that the run lacks come after those.
  std::vector<SortedCase> cases;

  [[nodiscard]] std::size_t count(Standing standing) const;
  // No real failure, and nothing that was not run.
  [[nodiscard]] bool passes() const;
};

// Whether an expectation's key takes in the suite, dtype, mode and device of a case.
bool covers_scenario(const CaseKey& expected, const CaseKey& key);

// With no expectations, every case is expected to pass. An expected cause excuses only what `causes` holds.
Gate sort_cases(const std::vector<CaseResult>& results, const Expectations& expectations,
                Roster roster = Roster::kPlanned, std::span<const Cause> causes = {});
Gate sort_cases(const TriagedRun& run, const Expectations& expectations);

}  // namespace assay
