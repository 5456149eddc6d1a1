// Which ops of a graph to keep. A try may cost a compilation, so the finding aims the first ones.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/results/finding.h"

namespace assay::repro {

struct GraphNode {
  std::vector<std::string> ops;  // its own name, and those of the ops it came from or dispatches
  std::string module;
  std::string source;
  int id = 0;
  std::vector<int> reads;           // the ids of nodes and of inputs
  std::vector<std::int64_t> shape;  // of its first result
  // What it dispatches besides views, casts and elementwise ops, which any kernel may take in.
  std::vector<std::string> heavy_ops;
};

using Graph = std::vector<GraphNode>;
using Subset = std::vector<int>;  // positions in the graph, ascending
using SubsetFails = std::function<bool(const Subset&)>;

// How well a node fits what the finding says; 0 if not at all.
int suspicion(const GraphNode& node, const Finding& finding);

// The positions of the few graphs that are worth a search, the likeliest first.
std::vector<int> likeliest_graphs(const std::vector<Graph>& graphs, const Finding& finding);

// Tries the suspects alone, with what a kernel would fuse them with, with ever more of their neighbours, and
// the whole graph. The result is the last subset that failed.
std::optional<Subset> find_failing(const Graph& graph, const Finding& finding, const SubsetFails& fails);

// Whether a failing piece of so many nodes seems to need them fused, so that most cuts would lose the fault.
bool needs_its_fusion(std::size_t nodes, const Finding& finding);

// Drops stretches of a failing graph's nodes, then single ones, the least suspect first. Gives what is left.
Subset cut_down(const Graph& graph, const Finding& finding, const SubsetFails& fails);

}  // namespace assay::repro
