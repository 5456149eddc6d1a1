// The condition under which a cause shows.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "core/results/case_result.h"

namespace assay {

struct Condition {
  std::string words;    // "in bfloat16 when H*W is not a multiple of 4"; empty if none is supported
  std::string support;  // the counts behind it, and what would fit them equally well
};

// The simplest condition that all the bad calls of an op meet and few of its sound calls do. Each call
// should be distinct: repeats would pass for more evidence.
Condition separate_calls(std::span<const Call> bad, std::span<const Call> sound);

// For a cause with no calls to go by: the dtypes and mode of its cases, where the same models pass in others.
Condition separate_cases(std::span<const CaseResult> results, std::span<const std::size_t> cases);

}  // namespace assay
