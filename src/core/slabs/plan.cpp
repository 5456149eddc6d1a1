#include "core/slabs/plan.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <tuple>

#include "core/judge/gates.h"

namespace assay::slabs {
namespace {

using semantics::kWhole;
using semantics::Merge;
using semantics::Split;

// A floor is the mean of a sample, and another sample would move it about as far.
constexpr double kFloorTolerance = 1.0 / 16;
// An RMS is never above the worst element, which is gated alike in a slab and in the whole.
constexpr double kGrossScore = 100;

std::vector<Split> splits_in(const Flow& flow, const FlowCall& step) {
  semantics::CallShapes call = step.call;
  for (const int tensor : step.operands) call.operands.push_back(flow.shapes.at(tensor));
  for (const int tensor : step.results) call.results.push_back(flow.shapes.at(tensor));
  return semantics::splits_of(call);
}

// Follows the cut of one tensor to every call that reads or makes it, and on from there.
class Spreading {
 public:
  Spreading(const Flow& flow, const std::vector<std::vector<Split>>& splits)
      : flow_(flow), splits_(splits), chosen_(flow.calls.size()) {
    plan_.axes.assign(flow.shapes.size(), kWhole);
    plan_.merges.assign(flow.shapes.size(), Merge::kNone);
  }

  std::optional<SlabPlan> from(int tensor, int axis) && {
    plan_.axes[tensor] = axis;
    for (bool has_spread = true; has_spread;) {
      has_spread = false;
      for (std::size_t i = 0; i < flow_.calls.size(); ++i) {
        const FlowCall& call = flow_.calls[i];
        if (chosen_[i] != nullptr || !(has_cut(call.operands) || has_cut(call.results))) continue;
        if (!choose(i)) return std::nullopt;
        has_spread = true;
      }
    }
    return is_consistent() ? std::optional(std::move(plan_)) : std::nullopt;
  }

 private:
  bool has_cut(const std::vector<int>& tensors) const {
    return std::ranges::any_of(tensors, [this](int tensor) { return plan_.axes[tensor] != kWhole; });
  }

  bool agrees(const std::vector<int>& tensors, const std::vector<int>& axes, bool so_far) const {
    return std::ranges::equal(tensors, axes, [&](int tensor, int axis) {
      return plan_.axes[tensor] == axis || (so_far && plan_.axes[tensor] == kWhole);
    });
  }

  bool choose(std::size_t i) {
    const FlowCall& call = flow_.calls[i];
    const auto found = std::ranges::find_if(splits_[i], [&](const Split& split) {
      return agrees(call.operands, split.operands, true) && agrees(call.results, split.results, true);
    });
    if (found == splits_[i].end()) return false;
    chosen_[i] = &*found;
    for (std::size_t j = 0; j < call.operands.size(); ++j) plan_.axes[call.operands[j]] = found->operands[j];
    for (std::size_t j = 0; j < call.results.size(); ++j) {
      plan_.axes[call.results[j]] = found->results[j];
      plan_.merges[call.results[j]] = found->merges[j];
    }
    return true;
  }

  // A later call may have cut what an earlier one needs whole, and no call can go on from a partial result.
  bool is_consistent() const {
    for (std::size_t i = 0; i < flow_.calls.size(); ++i) {
      const FlowCall& call = flow_.calls[i];
      const Split* split = chosen_[i];
      if (std::ranges::any_of(call.operands, [this](int x) { return plan_.merges[x] != Merge::kNone; }) ||
          (split != nullptr &&
           !(agrees(call.operands, split->operands, false) && agrees(call.results, split->results, false)))) {
        return false;
      }
    }
    return std::ranges::none_of(flow_.written, [this](int tensor) { return plan_.axes[tensor] == kWhole; });
  }

  const Flow& flow_;
  const std::vector<std::vector<Split>>& splits_;
  std::vector<const Split*> chosen_;
  SlabPlan plan_;
};

std::int64_t divided_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

void size_slabs(const Flow& flow, std::int64_t slab_elements, SlabPlan& plan) {
  std::int64_t largest_cut = 1;
  std::int64_t largest_whole = 0;
  plan.units = 0;
  for (std::size_t i = 0; i < flow.shapes.size(); ++i) {
    const bool is_cut = plan.axes[i] != kWhole;
    plan.extents.push_back(is_cut ? flow.shapes[i][plan.axes[i]] : 0);
    plan.units = std::gcd(plan.units, plan.extents.back());
    std::int64_t& largest = is_cut ? largest_cut : largest_whole;
    largest = std::max(largest, elements_of(flow.shapes[i]));
  }
  const std::int64_t unit = divided_up(largest_cut, plan.units);
  plan.slabs = divided_up(plan.units, std::max<std::int64_t>(slab_elements / unit, 1));
  plan.largest = std::max(largest_whole, unit * divided_up(plan.units, plan.slabs));
}

}  // namespace

std::int64_t elements_of(const Extents& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

std::optional<Stretch> SlabPlan::stretch(int tensor, std::int64_t slab) const {
  if (axes.at(tensor) == kWhole) return std::nullopt;
  const auto start_of = [&](std::int64_t n) { return n * units / slabs * (extents[tensor] / units); };
  return Stretch{axes[tensor], start_of(slab), start_of(slab + 1) - start_of(slab)};
}

double SlabPlan::share(std::int64_t slab) const {
  const std::int64_t own_units = (slab + 1) * units / slabs - slab * units / slabs;
  return static_cast<double>(own_units) / static_cast<double>(units);
}

std::optional<SlabPlan> plan_slabs(const Flow& flow, std::int64_t slab_elements) {
  const auto seed = std::ranges::max_element(flow.shapes, {}, elements_of);
  const std::int64_t small_enough = kSlabsLeftWhole * slab_elements;
  if (seed == flow.shapes.end() || elements_of(*seed) <= small_enough) return std::nullopt;
  std::vector<std::vector<Split>> splits;
  splits.reserve(flow.calls.size());
  for (const FlowCall& call : flow.calls) splits.push_back(splits_in(flow, call));

  // Of the cuts that are good enough, the first is taken. It mostly gives slabs that are dense in memory.
  const auto cost = [&](const SlabPlan& plan) {
    const bool merges = std::ranges::any_of(plan.merges, [](Merge merge) { return merge != Merge::kNone; });
    return std::tuple(plan.largest > small_enough, plan.largest > small_enough && merges,
                      std::max(plan.largest, small_enough));
  };
  std::optional<SlabPlan> best;
  for (int axis = 0; axis < std::ssize(*seed); ++axis) {
    auto plan = Spreading(flow, splits).from(static_cast<int>(seed - flow.shapes.begin()), axis);
    if (!plan) continue;
    size_slabs(flow, slab_elements, *plan);
    if (plan->slabs > 1 && (!best || cost(*plan) < cost(*best))) best = std::move(plan);
  }
  return best;
}

bool holds_for_floor(double score, double guess, double floor) {
  if (std::abs(guess - floor) <= kFloorTolerance * floor) return true;
  // A score changes by no more than the floor does.
  return score * std::max(1.0, guess / floor) <= judge::kRmsGate ||
         condemns_whole(score * std::min(1.0, guess / floor));
}

bool condemns_whole(double score) { return score > kGrossScore; }

}  // namespace assay::slabs
