// Which graph nodes each compiled kernel answers for, and how long each observed buffer must be kept.
#pragma once

#include <vector>

namespace assay::judge {

// Nodes are numbered in graph order.
struct PlanNode {
  std::vector<int> reads;  // its arguments, and every earlier node that wrote into their storage
  bool given = false;      // a graph input or constant
  // Elementwise and stored in 16 bits: a kernel that does not load it has recomputed it, without that
  // rounding.
  bool recomputable = false;
  int shown = -1;  // the probe that shows its buffer, if any does
};

// One loop nest or library call, in launch order.
struct Step {
  int launch = -1;            // several loop nests can share a launch; -1 for a step that runs nothing
  int probe = 0;              // the probe after which all its buffers have been seen
  std::vector<int> observes;  // the nodes whose values it stores
  std::vector<int> feeds;     // later steps that read its other buffers
  bool escapes = false;       // one of those other buffers leaves the graph
  std::vector<int> loads;     // the nodes whose buffers it reads
};

struct KernelCheck {
  int step = 0;
  std::vector<int> inputs;    // given or observed nodes
  std::vector<int> nodes;     // computed from them, in graph order
  std::vector<int> launches;  // whose work this check judges, its own first
  std::vector<int> releases;  // nodes that no later check reads
};

struct KernelPlan {
  std::vector<KernelCheck> checks;  // in the order in which they can run
  std::vector<int> unreachable;     // launches with some result that reaches no check
};

KernelPlan plan_kernel_checks(const std::vector<PlanNode>& nodes, const std::vector<Step>& steps);

}  // namespace assay::judge
