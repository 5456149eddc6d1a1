// A cause with no wrong result: a sample or a compilation that raised, hung or took its worker with it.
#pragma once

#include <optional>
#include <string>

#include "app/platform/command.h"
#include "core/results/case_result.h"

namespace assay::repro {

// A script for a crash prints this line once it is set up, so that an earlier failure is not taken for it.
inline constexpr const char* kCallingLine = "calling";

struct Crash {
  std::string error;            // the run's
  Finding place;                // its side, sample and seed
  double patience_seconds = 0;  // after which one call counts as hung

  [[nodiscard]] bool is_hang() const { return error.starts_with("Timeout: "); }

  // How the script ended, if it ended as the run did.
  [[nodiscard]] std::optional<std::string> seen_in(const platform::Completed& script) const;
};

// Throws UserError if the case is of the ops suite, and does not say which sample failed.
Crash crash_of(const CaseResult& result, const Settings& settings);

}  // namespace assay::repro
