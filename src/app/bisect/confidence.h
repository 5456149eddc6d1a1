// How often a test must pass before a point counts as good. One failure always makes it bad.
#pragma once

#include <span>

#include "app/bisect/history.h"

namespace assay::bisect {

// The runs of the test at points that are known to be bad.
struct FailureRate {
  int failures = 0;
  int passes = 0;
};
FailureRate rate_among(std::span<const Mark> marks);

// Whether the bad end has been tested often enough to start from.
bool is_measured(FailureRate rate);

// The chance that a bad point passes this many times in a row.
double chance_of_passing(FailureRate rate, int times);

inline constexpr double kAcceptedRisk = 0.003;  // of calling one bad point good
int passes_needed(FailureRate rate);

}  // namespace assay::bisect
