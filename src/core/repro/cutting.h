// Which ops of a graph to keep. A try may cost a compilation, so the finding aims the first ones.
#pragma once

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
  std::vector<int> values;  // what it reads, and what it gives
};

using Subset = std::vector<int>;  // positions among the nodes, ascending
using SubsetFails = std::function<bool(const Subset&)>;

// How well a node fits what the finding says; 0 if not at all.
int suspicion(const GraphNode& node, const Finding& finding);

// Tries the suspects alone, then with ever more of their neighbours, and last the whole graph.
std::optional<Subset> find_failing(const std::vector<GraphNode>& nodes, const Finding& finding,
                                   const SubsetFails& fails);

// Drops stretches of nodes, then single ones, the least suspect first. The result is the last subset for
// which `fails` was true, or `failing` itself.
Subset cut_down(const std::vector<GraphNode>& nodes, const Finding& finding, Subset failing,
                const SubsetFails& fails);

}  // namespace assay::repro
