#include "core/repro/cutting.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>
#include <string_view>

namespace assay::repro {
namespace {

constexpr std::size_t kLoneSuspects = 2;
constexpr std::size_t kMostGraphs = 8;
// About the most that one kernel fuses. So many nodes compile hardly more slowly than one.
constexpr std::size_t kKernelNodes = 40;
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

// A generated kernel is named after the ops in it, as in "triton_red_fused_add_cat_native_layer_norm_14".
bool may_be_in_kernel(const GraphNode& node, const Finding& finding) {
  return std::ranges::all_of(node.heavy_ops, [&](const std::string& op) {
    return finding.kernel.find('_' + std::string(op_family(op)) + '_') != std::string::npos ||
           std::ranges::find(finding.ops, op_family(op), op_family) != finding.ops.end();
  });
}

Subset positions_below(std::size_t count) {
  Subset all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<int> fits_of(const Graph& graph, const Finding& finding) {
  std::vector<int> fits;
  fits.reserve(graph.size());
  for (const GraphNode& node : graph) fits.push_back(suspicion(node, finding));
  return fits;
}

// The nodes that give or read one of these values.
Subset touching(const Graph& graph, const std::set<int>& values) {
  const auto is_one = [&values](int value) { return values.contains(value); };
  Subset subset;
  for (int i = 0; i < std::ssize(graph); ++i) {
    if (is_one(graph[i].id) || std::ranges::any_of(graph[i].reads, is_one)) subset.push_back(i);
  }
  return subset;
}

Subset with_readers(const Graph& graph, const Subset& subset) {
  std::set<int> values;
  for (const int i : subset) values.insert(graph[i].id);
  return touching(graph, values);
}

Subset with_neighbours(const Graph& graph, const Subset& subset) {
  std::set<int> values;
  for (const int i : subset) {
    values.insert(graph[i].id);
    values.insert(graph[i].reads.begin(), graph[i].reads.end());
  }
  return touching(graph, values);
}

// The suspect, and the nearest of the nodes before it that its kernel may hold.
Subset fused_with(const Graph& graph, const Finding& finding, int suspect) {
  Subset fused{suspect};
  for (std::size_t next = 0; next < fused.size() && fused.size() < kKernelNodes; ++next) {
    for (const int read : graph[fused[next]].reads) {
      const auto node = std::ranges::find(graph, read, &GraphNode::id);
      if (node == graph.end() || !may_be_in_kernel(*node, finding)) continue;
      const auto position = static_cast<int>(node - graph.begin());
      if (std::ranges::count(fused, position) == 0) fused.push_back(position);
    }
  }
  std::ranges::sort(fused);
  return fused;
}

std::vector<Subset> aimed_subsets(const Graph& graph, const Finding& finding) {
  const std::vector<int> fits = fits_of(graph, finding);
  const auto fit = [&fits](int i) { return fits[i]; };
  Subset suspects;
  std::ranges::copy_if(positions_below(graph.size()), std::back_inserter(suspects), fit);
  if (suspects.empty()) return {};
  std::ranges::stable_sort(suspects, std::greater(), fit);

  std::vector<Subset> subsets{{suspects.front()}};
  if (finding.stage == Stage::kKernel && graph.size() > kKernelNodes) {
    subsets.push_back(fused_with(graph, finding, suspects.front()));
    // Under autocast, the cast that ends a kernel belongs to the call that reads its result.
    subsets.push_back(with_readers(graph, subsets.back()));
  }
  for (std::size_t i = 1; i < std::min(suspects.size(), kLoneSuspects); ++i) subsets.push_back({suspects[i]});
  Subset around{suspects.front()};
  for (std::size_t tried = 1;;) {
    Subset wider = with_neighbours(graph, around);
    if (wider == around || 3 * wider.size() > 2 * graph.size()) return subsets;
    around = std::move(wider);
    if (around.size() < 2 * tried) continue;
    subsets.push_back(around);
    tried = around.size();
  }
}

}  // namespace

int suspicion(const GraphNode& node, const Finding& finding) {
  const auto runs = [&node](const std::string& op) {
    return std::ranges::find(node.ops, op_family(op), op_family) != node.ops.end();
  };
  int fit = 0;
  if (!finding.ops.empty() && runs(finding.ops.front())) fit += 6;
  if (std::ranges::any_of(finding.ops, runs)) fit += 2;
  if (!finding.module.empty() && node.module == finding.module) fit += 4;
  if (!finding.source.empty() && node.source == finding.source) fit += 4;
  // Many nodes have any one shape, so it only settles ties.
  if (fit > 0 && node.shape == finding.output.shape) fit += 1;
  return fit;
}

std::vector<int> likeliest_graphs(const std::vector<Graph>& graphs, const Finding& finding) {
  std::vector<int> fits(graphs.size());
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    for (const GraphNode& node : graphs[i]) fits[i] = std::max(fits[i], suspicion(node, finding));
  }
  std::vector<int> order = positions_below(graphs.size());
  std::ranges::stable_sort(order, std::greater(), [&fits](int i) { return fits[i]; });
  order.resize(std::min(order.size(), kMostGraphs));
  return order;
}

std::optional<Subset> find_failing(const Graph& graph, const Finding& finding, const SubsetFails& fails) {
  const Subset all = positions_below(graph.size());
  std::optional<bool> all_fails;
  for (const Subset& subset : aimed_subsets(graph, finding)) {
    if (fails(subset)) return subset;
    // Only the whole is sure to be fused as it was, and a search that is stopped early should have a result.
    if (!all_fails && graph.size() <= kKernelNodes) all_fails = fails(all);
  }
  if (!all_fails) all_fails = !all.empty() && fails(all);
  return *all_fails ? std::optional(all) : std::nullopt;
}

bool needs_its_fusion(std::size_t nodes, const Finding& finding) {
  return finding.stage == Stage::kKernel && nodes > kTooFewToHalve && nodes <= kKernelNodes;
}

Subset cut_down(const Graph& graph, const Finding& finding, const SubsetFails& fails) {
  const std::vector<int> fits = fits_of(graph, finding);
  const auto best_fit = [&fits](const Subset& stretch) {
    return fits[std::ranges::max(stretch, {}, [&fits](int i) { return fits[i]; })];
  };
  Subset failing = positions_below(graph.size());
  for (std::size_t length = failing.size(); length > 1;) {
    length = failing.size() <= kTooFewToHalve ? 1 : (std::min(length, failing.size()) + 1) / 2;
    std::vector<Subset> stretches;
    for (std::size_t i = 0; i < failing.size(); ++i) {
      if (i % length == 0) stretches.emplace_back();
      stretches.back().push_back(failing[i]);
    }
    std::ranges::stable_sort(stretches, {}, best_fit);
    for (const Subset& stretch : stretches) {
      Subset rest;
      std::ranges::set_difference(failing, stretch, std::back_inserter(rest));
      if (!rest.empty() && fails(rest)) failing = std::move(rest);
    }
  }
  return failing;
}

}  // namespace assay::repro
