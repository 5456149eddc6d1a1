// From everything the checks saw to one finding for each fault, and the case's status.
#pragma once

#include <string>
#include <vector>

#include "core/results/case_result.h"

namespace assay::judge {

// An op that a wrong buffer was computed through.
struct Candidate {
  std::string op;
  std::string origin;  // the op of the user's program that it came from
  std::string module;
  std::string source;
  double fit = 0;  // how much of the error a gain on this op explains, from 0 to 1; negative if not tried
};

// One call or kernel outside its envelope. A generated kernel has candidates in place of `finding.ops`.
struct Sighting {
  Finding finding;
  std::vector<Candidate> candidates;
};

// Whether a check judged enough of its subject to speak for it.
bool is_enough(const Coverage& coverage);

// Fills in `result.findings` and `result.status` from the sightings, and from the result's calls and
// coverage.
void conclude(std::vector<Sighting> sightings, CaseResult& result);

}  // namespace assay::judge
