#include "core/judge/kernel_plan.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace assay::judge {
namespace {

// Walks back from the step's own nodes to values that were given or stored earlier. Buffers of the same step
// are computed rather than read, because fused code passes them on before they are rounded.
void find_cone(const std::vector<PlanNode>& nodes, const std::vector<bool>& known, const Step& step,
               const std::set<int>& loaded, KernelCheck& check) {
  const auto is_input = [&](int node) {
    if (!loaded.contains(node)) return known[node] && !nodes[node].recomputable;
    // One result of a library call can be in use before the rest are seen, and so before the call is judged.
    return known[node] || (nodes[node].shown >= 0 && nodes[node].shown <= step.probe);
  };
  std::set<int> reached(step.observes.begin(), step.observes.end());
  std::vector<int> pending = step.observes;
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    if (is_input(node)) continue;
    for (const int read : nodes[node].reads) {
      if (reached.insert(read).second) pending.push_back(read);
    }
  }
  for (const int node : reached) (is_input(node) ? check.inputs : check.nodes).push_back(node);
}

// What each step reads from earlier ones, itself or through the partial results that flow into it.
std::vector<std::set<int>> find_loads(const std::vector<Step>& steps) {
  std::vector<std::set<int>> loads(steps.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    loads[i].insert(steps[i].loads.begin(), steps[i].loads.end());
    for (const int own : steps[i].observes) loads[i].erase(own);
    for (const int reader : steps[i].feeds) loads[reader].insert(loads[i].begin(), loads[i].end());
  }
  return loads;
}

void assign_releases(const std::vector<Step>& steps, std::size_t node_count,
                     std::vector<KernelCheck>& checks) {
  std::vector<int> last_use(node_count, -1);
  for (int i = 0; i < std::ssize(checks); ++i) {
    for (const int node : checks[i].inputs) last_use[node] = i;
    for (const int node : steps[checks[i].step].observes) last_use[node] = i;
  }
  for (int node = 0; node < std::ssize(last_use); ++node) {
    if (last_use[node] >= 0) checks[last_use[node]].releases.push_back(node);
  }
}

// A buffer that matches no node, such as a partial sum, is judged through the checks that it flows into.
void assign_launches(const std::vector<Step>& steps, KernelPlan& plan) {
  std::vector<std::set<int>> judges(steps.size());
  for (int i = 0; i < std::ssize(plan.checks); ++i) judges[plan.checks[i].step].insert(i);
  std::vector<bool> lost(steps.size());
  for (auto i = std::ssize(steps) - 1; i >= 0; --i) {
    lost[i] = steps[i].escapes;
    for (const int reader : steps[i].feeds) {
      judges[i].insert(judges[reader].begin(), judges[reader].end());
      lost[i] = lost[i] || lost[reader];
    }
    const int launch = steps[i].launch;
    if (launch < 0) continue;
    if (lost[i] || judges[i].empty()) plan.unreachable.push_back(launch);
    for (const int check : judges[i]) {
      std::vector<int>& launches = plan.checks[check].launches;
      if (std::ranges::find(launches, launch) == launches.end()) launches.push_back(launch);
    }
  }
}

}  // namespace

KernelPlan plan_kernel_checks(const std::vector<PlanNode>& nodes, const std::vector<Step>& steps) {
  std::vector<int> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&steps](int step) { return steps[step].probe; });

  std::vector<bool> known(nodes.size());
  for (std::size_t node = 0; node < nodes.size(); ++node) known[node] = nodes[node].given;
  const std::vector<std::set<int>> loads = find_loads(steps);
  KernelPlan plan;
  for (const int step : order) {
    if (steps[step].observes.empty()) continue;
    KernelCheck& check = plan.checks.emplace_back(KernelCheck{.step = step});
    find_cone(nodes, known, steps[step], loads[step], check);
    for (const int node : steps[step].observes) known[node] = true;
  }
  assign_releases(steps, nodes.size(), plan.checks);
  assign_launches(steps, plan);
  return plan;
}

}  // namespace assay::judge
