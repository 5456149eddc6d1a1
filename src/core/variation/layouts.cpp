#include "core/variation/layouts.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <span>

namespace assay::variation {
namespace {

bool allows(const Extents& shape, Arrangement arrangement) {
  const auto long_axes = std::ranges::count_if(shape, [](std::int64_t extent) { return extent > 1; });
  switch (arrangement) {
    case Arrangement::kPermuted:
      return long_axes > 1;
    case Arrangement::kChannelsLast:
      return long_axes > 1 && shape.size() > 2;
    case Arrangement::kGapped:
    case Arrangement::kExpanded:
      return long_axes > 0;
    case Arrangement::kContiguous:
    case Arrangement::kMisaligned:
      break;
  }
  return true;
}

// Innermost first.
Extents order_of_axes(std::size_t rank, Arrangement arrangement, Dice& dice) {
  Extents axes(rank);
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (arrangement == Arrangement::kChannelsLast) std::rotate(axes.begin(), axes.end() - 2, axes.end() - 1);
  if (arrangement == Arrangement::kPermuted) {
    // Many kernels need the last axis innermost and take any order of the rest, as of attention's heads.
    const std::span moved = std::span(axes).subspan(rank > 2 && dice.one_in(2) ? 1 : 0);
    while (std::ranges::is_sorted(moved, std::greater())) dice.shuffle(moved);
  }
  return axes;
}

// -1 if there is none.
std::int64_t any_long_axis(const Extents& shape, Dice& dice) {
  Extents axes;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] > 1) axes.push_back(axis);
  }
  return axes.empty() ? -1 : dice.pick(axes);
}

}  // namespace

std::int64_t element_count(const Extents& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Placement place(const Extents& shape, Arrangement arrangement, Dice& dice) {
  if (!allows(shape, arrangement)) arrangement = Arrangement::kContiguous;
  Placement placed{.arrangement = arrangement, .shape = shape, .strides = Extents(shape.size())};
  const std::int64_t special = any_long_axis(shape, dice);
  std::int64_t step = 1;
  for (const std::int64_t axis : order_of_axes(shape.size(), arrangement, dice)) {
    if (axis == special && arrangement == Arrangement::kExpanded) continue;
    if (axis == special && arrangement == Arrangement::kGapped) step += dice.one_in(2) ? step : 1;
    placed.strides[axis] = step;
    step *= std::max<std::int64_t>(shape[axis], 1);
  }
  placed.offset = arrangement == Arrangement::kMisaligned ? 1 + 2 * dice.below(2) : 0;
  placed.storage = placed.offset + (element_count(shape) == 0 ? 0 : step);
  return placed;
}

Placement with_guard_bands(Placement placement) {
  placement.offset += kGuardElements;
  placement.storage += 2 * kGuardElements;
  return placement;
}

Arrangement draw_arrangement(bool may_expand, Dice& dice) {
  using enum Arrangement;
  constexpr std::array kChoices{kContiguous, kPermuted,   kPermuted, kChannelsLast,
                                kGapped,     kMisaligned, kExpanded};
  const Arrangement drawn = dice.pick(kChoices);
  return drawn == kExpanded && !may_expand ? kGapped : drawn;
}

}  // namespace assay::variation
