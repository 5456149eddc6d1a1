#include "core/repro/cutting.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>
#include <string_view>

namespace assay::repro {
namespace {

constexpr std::size_t kLoneSuspects = 2;
// Halving so few nodes seldom keeps the fault, so they are dropped one by one.
constexpr std::size_t kTooFewToHalve = 6;

// "aten._softmax", "softmax" and "aten._softmax_backward_data" are one op to the reader of a graph.
std::string_view op_family(std::string_view op) {
  op = op.substr(op.rfind('.') + 1);
  op = op.substr(0, op.find("_backward"));
  while (op.starts_with('_')) op.remove_prefix(1);
  while (op.ends_with('_')) op.remove_suffix(1);
  return op;
}

Subset with_neighbours(const std::vector<GraphNode>& nodes, const Subset& subset) {
  std::set<int> values;
  for (const int i : subset) values.insert(nodes[i].values.begin(), nodes[i].values.end());
  Subset wider;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (std::ranges::any_of(nodes[i].values, [&](int value) { return values.contains(value); }))
      wider.push_back(i);
  }
  return wider;
}

std::vector<Subset> aimed_subsets(const std::vector<GraphNode>& nodes, const Finding& finding) {
  Subset all(nodes.size());
  std::iota(all.begin(), all.end(), 0);
  const auto fit = [&](int i) { return suspicion(nodes[i], finding); };
  Subset suspects;
  std::ranges::copy_if(all, std::back_inserter(suspects), fit);
  std::ranges::stable_sort(suspects, std::greater(), fit);

  std::vector<Subset> subsets;
  for (std::size_t i = 0; i < std::min(suspects.size(), kLoneSuspects); ++i) subsets.push_back({suspects[i]});
  Subset around = suspects.empty() ? Subset() : Subset{suspects.front()};
  for (std::size_t tried = 1; !around.empty();) {
    Subset wider = with_neighbours(nodes, around);
    if (wider == around || 3 * wider.size() > 2 * all.size()) break;
    around = std::move(wider);
    if (around.size() < 2 * tried) continue;
    subsets.push_back(around);
    tried = around.size();
  }
  if (!all.empty() && (subsets.empty() || subsets.back() != all)) subsets.push_back(all);
  return subsets;
}

}  // namespace

int suspicion(const GraphNode& node, const Finding& finding) {
  const auto runs = [&node](const std::string& op) {
    return std::ranges::find(node.ops, op_family(op), op_family) != node.ops.end();
  };
  int fit = 0;
  if (!finding.ops.empty() && runs(finding.ops.front())) fit += 3;
  if (std::ranges::any_of(finding.ops, runs)) fit += 1;
  if (!finding.module.empty() && node.module == finding.module) fit += 2;
  if (!finding.source.empty() && node.source == finding.source) fit += 2;
  return fit;
}

std::optional<Subset> find_failing(const std::vector<GraphNode>& nodes, const Finding& finding,
                                   const SubsetFails& fails) {
  const std::vector<Subset> subsets = aimed_subsets(nodes, finding);
  const auto found = std::ranges::find_if(subsets, fails);
  return found == subsets.end() ? std::nullopt : std::optional(*found);
}

Subset cut_down(const std::vector<GraphNode>& nodes, const Finding& finding, Subset failing,
                const SubsetFails& fails) {
  const auto worst_fit = [&](const Subset& stretch) {
    int fit = 0;
    for (const int i : stretch) fit = std::max(fit, suspicion(nodes[i], finding));
    return fit;
  };
  for (std::size_t length = failing.size(); length > 1;) {
    length = failing.size() <= kTooFewToHalve ? 1 : (std::min(length, failing.size()) + 1) / 2;
    std::vector<Subset> stretches;
    for (std::size_t i = 0; i < failing.size(); ++i) {
      if (i % length == 0) stretches.emplace_back();
      stretches.back().push_back(failing[i]);
    }
    std::ranges::stable_sort(stretches, {}, worst_fit);
    for (const Subset& stretch : stretches) {
      Subset rest;
      std::ranges::set_difference(failing, stretch, std::back_inserter(rest));
      if (!rest.empty() && fails(rest)) failing = std::move(rest);
    }
  }
  return failing;
}

}  // namespace assay::repro
