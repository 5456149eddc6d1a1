// From every result outside its envelope to one finding for each fault.
#pragma once

#include <string>
#include <vector>

#include "core/judge/gain_fit.h"
#include "core/results/case_result.h"

namespace assay::judge {

// An op that a wrong buffer was computed through.
struct Candidate {
  std::string op;
  std::string origin;  // the op of the user's program that it came from
  std::string module;
  std::string source;
  double fit = kNotFitted;  // how much of the error a gain on this op explains, from 0 to 1
};

// One call or kernel outside its envelope. A generated kernel has candidates in place of `finding.ops`.
struct Occurrence {
  Finding finding;
  std::vector<Candidate> candidates;
};

// Worst first. The calls say which ops also occur in sound kernels.
std::vector<Finding> findings_from(std::vector<Occurrence> occurrences, const std::vector<Call>& calls);

}  // namespace assay::judge
