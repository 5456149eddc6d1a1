#include "core/variation/resizing.h"

#include <algorithm>
#include <array>

#include "core/variation/sizes.h"

namespace assay::variation {
namespace {

constexpr int kResizingTries = 8;
constexpr std::int64_t kShortestTrialBase = 6;  // below which fixed costs hide how the others grow

struct OperandAxis {
  std::size_t operand;
  std::size_t axis;
};
using OperandAxes = std::vector<OperandAxis>;

// Only the op knows which axes of one size must agree. These are the guesses.
enum class Sharing {
  kFromTheRight,  // as in broadcasting
  kEveryAxis,     // as in a square matrix
  kOneInEach,     // as in a product's inner axis
  kNone,
};

OperandAxes axes_sharing(const std::vector<Operand>& operands, OperandAxis chosen, Sharing sharing,
                         Dice& dice) {
  const Extents& own = operands[chosen.operand].shape;
  OperandAxes shared{chosen};
  for (std::size_t i = 0; i < operands.size() && sharing != Sharing::kNone; ++i) {
    const Extents& shape = operands[i].shape;
    OperandAxes alike;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const bool lines_up = shape.size() - axis == own.size() - chosen.axis;
      if (shape[axis] == own[chosen.axis] && (lines_up || sharing != Sharing::kFromTheRight))
        alike.push_back({i, axis});
    }
    if (sharing != Sharing::kOneInEach) {
      shared.insert(shared.end(), alike.begin(), alike.end());
    } else if (i != chosen.operand && !alike.empty()) {
      shared.push_back(dice.pick(alike));
    }
  }
  return shared;
}

bool may_resize(const std::vector<Operand>& operands, const OperandAxes& axes, std::int64_t from) {
  // A fixed index need not line up in any of those ways with what it addresses.
  const auto is_tied = [&](const Operand& operand) {
    return operand.is_index && !operand.repeats && std::ranges::count(operand.shape, from) > 0;
  };
  const auto can_follow = [&](OperandAxis at) {
    return operands[at.operand].domain || operands[at.operand].repeats;
  };
  return std::ranges::none_of(operands, is_tied) && std::ranges::all_of(axes, can_follow);
}

// None if it finds nothing to resize.
OperandAxes draw_axes(const std::vector<Operand>& operands, bool may_guess, Dice& dice) {
  using enum Sharing;
  OperandAxes all;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (std::size_t axis = 0; axis < operands[i].shape.size(); ++axis) all.push_back({i, axis});
  }
  for (int tries = 0; tries < kResizingTries && !all.empty(); ++tries) {
    const OperandAxis chosen = dice.pick(all);
    const std::int64_t from = operands[chosen.operand].shape[chosen.axis];
    // Any other axis of one is there to be broadcast.
    const bool is_batch = chosen.operand == 0 && chosen.axis == 0 && operands[0].shape.size() > 1;
    if (from == 0 || (from == 1 && !is_batch)) continue;
    const Sharing cautious = dice.pick(std::array{kFromTheRight, kFromTheRight, kEveryAxis});
    const Sharing sharing =
        may_guess && dice.one_in(2) ? dice.pick(std::array{kOneInEach, kOneInEach, kNone}) : cautious;
    OperandAxes axes = axes_sharing(operands, chosen, sharing, dice);
    if (may_resize(operands, axes, from)) return axes;
  }
  return {};
}

void set_extent(std::vector<Operand>& operands, const OperandAxes& axes, std::int64_t extent) {
  for (const auto [operand, axis] : axes) operands[operand].shape[axis] = extent;
}

std::int64_t longest_that_fits(std::vector<Operand> operands, const OperandAxes& axes) {
  const auto fits = [&](OperandAxis at) {
    double count = 1;  // which may be beyond any integer
    for (const std::int64_t each : operands[at.operand].shape)
      count *= static_cast<double>(std::max<std::int64_t>(each, 1));
    return count <= kMostElements;
  };
  std::int64_t extent = kMostElements;
  for (; extent > 1; extent = extent * 3 / 4) {
    set_extent(operands, axes, extent);
    if (std::ranges::all_of(axes, fits)) break;
  }
  return extent;
}

}  // namespace

std::int64_t resize(std::vector<Operand>& operands, bool may_guess, std::int64_t most, std::int64_t growth,
                    Dice dice) {
  const OperandAxes axes = draw_axes(operands, may_guess || operands.size() == 1, dice);
  if (axes.empty()) return -1;
  const std::int64_t from = operands[axes[0].operand].shape[axes[0].axis];
  const std::int64_t longest = std::min(most, longest_that_fits(operands, axes));
  const std::int64_t extent =
      std::min(growth * std::max(from, kShortestTrialBase), dice.one_in(16) ? 0 : draw_extent(longest, dice));
  if (extent < from && std::ranges::any_of(operands, &Operand::is_index)) return -1;
  std::vector<Operand> resized = operands;
  set_extent(resized, axes, extent);
  // Shapes that disagree are refused later, but one axis of one looks like a broadcast that a kernel lacks.
  const auto is_left_out = [&](const Operand& operand) {
    return operand.shape == operands[&operand - resized.data()].shape &&
           std::ranges::count(operand.shape, from) > 0;
  };
  if (extent <= 1 && std::ranges::any_of(resized, is_left_out)) return -1;
  operands = std::move(resized);
  return extent;
}

}  // namespace assay::variation
