// Names the ops at which two fp64 runs of one program part ways.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace assay::judge {

// One value that a run computed.
struct TracedValue {
  std::string op;
  std::vector<int> parents;  // earlier values
  std::int64_t size = 0;
  double checksum = 0;   // a weighted sum of the elements
  double magnitude = 0;  // the sum of their magnitudes
};

struct Trace {
  std::vector<TracedValue> values;
  std::vector<int> suspects;       // the values that became the differing results
  std::vector<std::string> views;  // views have no value of their own: each is an op, a space and a layout
};

struct Culprit {
  std::string op;
  bool after = false;  // which trace `value` is in
  int value = 0;       // for a view, the first value that it may have changed
};

inline constexpr std::size_t kMaxCulprits = 6;

// The likeliest first, each op once. `one_pass` says that the runs differ by a single graph pass, so that the
// few ops which it added or removed are suspect for that alone.
std::vector<Culprit> find_divergence(const Trace& before, const Trace& after, bool one_pass);

}  // namespace assay::judge
