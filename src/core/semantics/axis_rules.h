// The rows of the op table's column of axes. splits.cpp applies them to a call.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "core/semantics/splits.h"

namespace assay::semantics {

enum class Family {
  kBroadcast,  // each element of the result comes from the same place in each operand
  kAlong,      // it works along the axes in `dim`, or along all without one
  kBatched,    // it works on the last few axes
  kIndexed,    // it works on the first few, as many as it has `indices` for
  kReshape,
  kPermute,
  kListed,  // only in the ways that its rule spells out
};

// A negative axis counts from the end, and lets that operand be broadcast.
struct Way {
  std::vector<std::pair<std::string_view, int>> operands;
  std::vector<int> results;
};

struct AxisRule {
  std::string_view ops;
  Family family = Family::kListed;
  int last_axes = 0;
  std::string_view whole;     // operands that every piece needs all of
  std::string_view picks;     // an operand with one element for each place of the result along `dim`
  std::vector<Merge> merges;  // by result
  std::vector<Way> ways;
};

const std::vector<AxisRule>& axis_rules();

}  // namespace assay::semantics
