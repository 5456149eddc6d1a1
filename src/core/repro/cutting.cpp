#include "core/repro/cutting.h"

#include <algorithm>
#include <iterator>
#include <map>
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

bool runs_op(const GraphNode& node, std::string_view op) {
  return std::ranges::find(node.ops, op_family(op), op_family) != node.ops.end();
}

bool runs_a_blamed_op(const GraphNode& node, const Finding& finding) {
  return std::ranges::any_of(finding.ops, [&](const std::string& op) { return runs_op(node, op); });
}

// A generated kernel is named after the ops in it, as in "triton_red_fused_add_cat_native_layer_norm_14".
bool may_be_in_kernel(const GraphNode& node, const Finding& finding) {
  const auto is_in_name = [&](const std::string& op) {
    return finding.kernel.find('_' + std::string(op_family(op)) + '_') != std::string::npos;
  };
  return node.is_light || runs_a_blamed_op(node, finding) || std::ranges::any_of(node.ops, is_in_name);
}

Subset positions_below(std::size_t count) {
  Subset all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

class Cutter {
 public:
  Cutter(const Graph& graph, const Finding& finding, const SubsetFails& fails)
      : graph_(graph), finding_(finding), fails_(fails), all_(positions_below(graph.size())) {
    for (const GraphNode& node : graph) fits_.push_back(suspicion(node, finding));
  }

  std::optional<Subset> find_failing() {
    const std::vector<Subset> aimed = aimed_subsets();
    for (const Subset& subset : aimed) {
      if (fails(subset)) return subset;
      // Only the whole is sure to be fused as it was, and a search that is stopped early should have a
      // result.
      if (graph_.size() <= kKernelNodes) fails(all_);
    }
    return fails(all_) ? std::optional(all_) : std::nullopt;
  }

  Subset cut_down(Subset failing) {
    const auto best_fit = [this](const Subset& stretch) {
      return fits_[*std::ranges::max_element(stretch, {}, [this](int i) { return fits_[i]; })];
    };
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
        if (fails(rest)) failing = std::move(rest);
      }
    }
    return failing;
  }

 private:
  bool fails(const Subset& subset) {
    const auto [outcome, is_new] = outcomes_.try_emplace(subset, false);
    if (is_new && !subset.empty()) outcome->second = fails_(subset);
    return outcome->second;
  }

  [[nodiscard]] std::vector<Subset> aimed_subsets() const {
    Subset suspects;
    const auto fit = [this](int i) { return fits_[i]; };
    std::ranges::copy_if(all_, std::back_inserter(suspects), fit);
    if (suspects.empty()) return {};
    std::ranges::stable_sort(suspects, std::greater(), fit);

    std::vector<Subset> subsets{{suspects.front()}};
    if (finding_.stage == Stage::kKernel && graph_.size() > kKernelNodes) {
      subsets.push_back(fused_with(suspects.front()));
      // Under autocast, the cast that ends a kernel belongs to the call that reads its result.
      subsets.push_back(with_readers(subsets.back()));
    }
    for (std::size_t i = 1; i < std::min(suspects.size(), kLoneSuspects); ++i)
      subsets.push_back({suspects[i]});
    Subset around{suspects.front()};
    for (std::size_t tried = 1;;) {
      Subset wider = with_neighbours(around);
      if (wider == around || 3 * wider.size() > 2 * all_.size()) return subsets;
      around = std::move(wider);
      if (around.size() < 2 * tried) continue;
      subsets.push_back(around);
      tried = around.size();
    }
  }

  // The suspect, and the nearest of the nodes before it that its kernel may hold.
  [[nodiscard]] Subset fused_with(int suspect) const {
    Subset fused{suspect};
    for (std::size_t next = 0; next < fused.size() && fused.size() < kKernelNodes; ++next) {
      for (const int read : graph_[fused[next]].reads) {
        const auto node = std::ranges::find(graph_, read, &GraphNode::id);
        const auto position = static_cast<int>(node - graph_.begin());
        if (node != graph_.end() && may_be_in_kernel(*node, finding_) &&
            std::ranges::count(fused, position) == 0)
          fused.push_back(position);
      }
    }
    std::ranges::sort(fused);
    return fused;
  }

  [[nodiscard]] Subset with_readers(const Subset& subset) const {
    std::set<int> values;
    for (const int i : subset) values.insert(graph_[i].id);
    return touching(values);
  }

  [[nodiscard]] Subset with_neighbours(const Subset& subset) const {
    std::set<int> values;
    for (const int i : subset) {
      values.insert(graph_[i].id);
      values.insert(graph_[i].reads.begin(), graph_[i].reads.end());
    }
    return touching(values);
  }

  // The nodes that give or read one of these values.
  [[nodiscard]] Subset touching(const std::set<int>& values) const {
    const auto is_one = [&values](int value) { return values.contains(value); };
    Subset subset;
    std::ranges::copy_if(all_, std::back_inserter(subset), [&](int i) {
      return is_one(graph_[i].id) || std::ranges::any_of(graph_[i].reads, is_one);
    });
    return subset;
  }

  const Graph& graph_;
  const Finding& finding_;
  const SubsetFails& fails_;
  Subset all_;
  std::vector<int> fits_;
  std::map<Subset, bool> outcomes_;
};

}  // namespace

int suspicion(const GraphNode& node, const Finding& finding) {
  int fit = 0;
  if (!finding.ops.empty() && runs_op(node, finding.ops.front())) fit += 6;
  if (runs_a_blamed_op(node, finding)) fit += 2;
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

std::optional<Subset> cut(const Graph& graph, const Finding& finding, const SubsetFails& fails) {
  Cutter cutter(graph, finding, fails);
  const std::optional<Subset> failing = cutter.find_failing();
  return failing ? std::optional(cutter.cut_down(*failing)) : std::nullopt;
}

}  // namespace assay::repro
