#include "core/judge/divergence.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "core/semantics/op_table.h"

namespace assay::judge {
namespace {

// Two fp64 routes to one value agree far better than this; a folded float32 constant just does.
constexpr double kTwinTolerance = 1e-7;

// Whether each value of `trace` also occurs in `other`.
std::vector<bool> find_twins(const Trace& trace, const Trace& other) {
  std::multimap<double, const TracedValue*> by_magnitude;
  for (const TracedValue& value : other.values) by_magnitude.emplace(value.magnitude, &value);
  std::vector<bool> twinned;
  twinned.reserve(trace.values.size());
  for (const TracedValue& value : trace.values) {
    const double slack = kTwinTolerance * value.magnitude;
    twinned.push_back(std::any_of(by_magnitude.lower_bound(value.magnitude - slack),
                                  by_magnitude.upper_bound(value.magnitude + slack), [&](const auto& entry) {
                                    return entry.second->size == value.size &&
                                           std::abs(entry.second->checksum - value.checksum) <= slack;
                                  }));
  }
  return twinned;
}

struct Frontier {
  std::vector<int> changed;  // values with no twin that lead to a suspect, farthest from it first
  std::vector<int> agreed;   // the last values on the way that both runs share, likewise
};

// Everything after a fault is changed too, so the fault heads the longest chain of changed values. A value
// that merely has no counterpart, such as a step of a decomposition, heads a shorter one.
Frontier find_frontier(const Trace& trace, const Trace& other) {
  const std::vector<bool> twinned = find_twins(trace, other);
  std::vector<int> distance(trace.values.size(), 0);
  for (const int suspect : trace.suspects) distance[suspect] = 1;
  Frontier frontier;
  for (int i = static_cast<int>(trace.values.size()) - 1; i >= 0; --i) {
    if (distance[i] == 0) continue;
    (twinned[i] ? frontier.agreed : frontier.changed).push_back(i);
    if (twinned[i]) continue;
    for (const int parent : trace.values[i].parents)
      distance[parent] = std::max(distance[parent], distance[i] + 1);
  }
  const auto farthest_first = [&distance](int value) { return std::pair(-distance[value], value); };
  std::ranges::sort(frontier.changed, {}, farthest_first);
  std::ranges::sort(frontier.agreed, {}, farthest_first);
  // Layout copies come and go with every rewrite, so one heads a chain by chance.
  std::stable_partition(frontier.changed.begin(), frontier.changed.end(),
                        [&trace](int value) { return !semantics::row_of(trace.values[value].op).copies; });
  return frontier;
}

std::optional<std::string> rewritten_view(const Trace& before, const Trace& after) {
  std::map<std::string, int> added;
  for (const std::string& view : before.views) --added[view];
  for (const std::string& view : after.views) ++added[view];
  const auto found = std::ranges::find_if(added, [](const auto& entry) { return entry.second != 0; });
  return found == added.end() ? std::nullopt : std::optional(found->first.substr(0, found->first.find(' ')));
}

}  // namespace

std::vector<Culprit> find_divergence(const Trace& before, const Trace& after, bool one_pass) {
  constexpr std::size_t kNear = 4;
  const Frontier old_side = find_frontier(before, after);
  const Frontier new_side = find_frontier(after, before);
  std::map<std::string, int> added;
  for (const TracedValue& value : before.values) --added[value.op];
  for (const TracedValue& value : after.values) ++added[value.op];

  std::vector<Culprit> culprits;
  const auto take = [&](bool is_after, const std::vector<int>& values, std::size_t count,
                        bool rewritten_only) {
    for (std::size_t i = 0; i < std::min(count, values.size()) && culprits.size() < kMaxCulprits; ++i) {
      const std::string& op = (is_after ? after : before).values[values[i]].op;
      const bool is_new = std::ranges::find(culprits, op, &Culprit::op) == culprits.end();
      if (is_new && (!rewritten_only || added[op] != 0)) culprits.push_back({op, is_after, values[i]});
    }
  };
  if (one_pass) {
    take(true, new_side.changed, 1, true);
    take(false, old_side.changed, 1, true);
    if (culprits.empty() && !old_side.changed.empty()) {
      if (auto view = rewritten_view(before, after))
        culprits.push_back({*view, false, old_side.changed.front()});
    }
  } else if (!old_side.agreed.empty() && !new_side.changed.empty() &&
             before.values[old_side.agreed.front()].op == after.values[new_side.changed.front()].op) {
    // The op's decomposition reached the right value, and then went on to spoil it.
    take(false, old_side.agreed, 1, false);
  }
  take(false, old_side.changed, 1, false);
  take(true, new_side.changed, 1, false);
  take(false, old_side.changed, kNear, true);
  take(true, new_side.changed, kNear, true);
  take(true, new_side.agreed, 2, false);
  take(false, old_side.agreed, 2, false);
  take(false, old_side.changed, kNear, false);
  take(true, new_side.changed, kNear, false);
  return culprits;
}

}  // namespace assay::judge
