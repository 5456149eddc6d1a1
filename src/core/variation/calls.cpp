#include "core/variation/calls.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/variation/sizes.h"

namespace assay::variation {
namespace {

constexpr std::int64_t kMostElements = std::int64_t{1} << 17;  // in one operand
constexpr int kUnvariedEvery = 8;
// The first attempts that go without each kind of change.
constexpr int kWithOneSize = 2;
constexpr int kWithoutSizes = 4;
constexpr int kWithoutValues = 5;
// Beside a long axis, another may be as long as this, such as the channels beside the positions.
constexpr std::int64_t kLongestSecondExtent = 65;

// Operands that must agree in a size either line up from the right, or have that size in common.
struct Resizing {
  std::int64_t from = 0;
  std::int64_t place_from_right = 0;  // counted from 1; 0 for every axis of that size

  [[nodiscard]] Extents apply(Extents shape, std::int64_t to) const {
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      const bool is_meant = place_from_right == 0 || std::ssize(shape) - axis == place_from_right;
      if (is_meant && shape[axis] == from) shape[axis] = to;
    }
    return shape;
  }
};

std::vector<Resizing> resizings_of(const std::vector<Operand>& operands, bool by_place,
                                   std::int64_t shortest) {
  std::vector<Resizing> found;
  for (const Operand& operand : operands) {
    for (std::int64_t axis = 0; axis < std::ssize(operand.shape); ++axis) {
      const Resizing resizing{operand.shape[axis], by_place ? std::ssize(operand.shape) - axis : 0};
      const auto can_follow = [&](const Operand& other) {
        // An index need not line up from the right with what it addresses.
        if (other.is_index) return other.repeats || std::ranges::count(other.shape, resizing.from) == 0;
        return other.domain || resizing.apply(other.shape, 0) == other.shape;
      };
      if (resizing.from >= shortest && std::ranges::all_of(operands, can_follow)) found.push_back(resizing);
    }
  }
  return found;
}

std::int64_t longest_that_fits(const std::vector<Operand>& operands, Resizing resizing) {
  const auto fits = [&](std::int64_t extent) {
    return std::ranges::all_of(operands, [&](const Operand& operand) {
      double count = 1;  // which may be beyond any integer
      for (const std::int64_t each : resizing.apply(operand.shape, extent))
        count *= static_cast<double>(std::max<std::int64_t>(each, 1));
      return count <= kMostElements;
    });
  };
  std::int64_t extent = kMostElements;
  while (extent > 1 && !fits(extent)) extent = extent * 3 / 4;
  return extent;
}

// Gives the new extent, which is drawn up to `most` and then cut to `cut`, or -1 if nothing is resized.
std::int64_t resize(std::vector<Operand>& operands, std::int64_t most, std::int64_t cut, Dice dice) {
  const bool by_place = !dice.one_in(3);
  // An axis of one is mostly there to be broadcast.
  const auto resizings = resizings_of(operands, by_place, by_place && dice.one_in(4) ? 1 : 2);
  if (resizings.empty()) return -1;
  const Resizing resizing = dice.pick(resizings);
  const std::int64_t longest = std::min(most, longest_that_fits(operands, resizing));
  const std::int64_t extent = std::min(cut, dice.one_in(16) ? 0 : draw_extent(longest, dice));
  if (extent < resizing.from && std::ranges::any_of(operands, &Operand::is_index)) return -1;
  for (Operand& operand : operands) operand.shape = resizing.apply(operand.shape, extent);
  return extent;
}

Filling draw_filling(Dice& dice) {
  using enum Filling;
  return dice.pick(
      std::array{kOrdinary, kOrdinary, kOrdinary, kTiny, kHuge, kTied, kOneSign, kClustered, kNonFinite});
}

// Faults hide both where all operands are extreme and where one is and the others are not.
Filling filling_for(const Operand& operand, Filling wanted, bool is_spared) {
  const bool is_enormous =
      wanted == Filling::kHuge || wanted == Filling::kClustered || wanted == Filling::kNonFinite;
  const bool keeps_ordinary = is_enormous && (operand.is_count || is_spared);
  return operand.domain && admits(*operand.domain, wanted) && !keeps_ordinary ? wanted : Filling::kOrdinary;
}

}  // namespace

std::int64_t form_of_sample(SampleId sample, std::int64_t forms) {
  Extents order(forms);
  std::iota(order.begin(), order.end(), 0);
  Dice{sample.seed, sample.number / order.size()}.shuffle(order);
  return order[sample.number % order.size()];
}

VariedCall vary(const CallForm& form, SampleId sample, std::optional<std::int64_t> longest_extent) {
  VariedCall call{.operands = std::vector<VariedOperand>(form.operands.size())};
  if (sample.number % kUnvariedEvery == 0 || sample.attempt >= kAttempts - 1) return call;
  Dice dice{sample.seed, sample.number, static_cast<std::uint64_t>(sample.attempt)};
  if (dice.one_in(2)) call.destination = dice.pick(form.destinations);
  if (!form.keeps_layouts) call.out_arrangement = draw_arrangement(false, dice);
  call.gradient_arrangement = draw_arrangement(true, dice);
  if (form.keeps_layouts) return call;

  std::vector<Operand> resized = form.operands;
  std::int64_t long_extent = -1;
  if (sample.attempt < kWithoutSizes && !dice.one_in(5)) {
    if (sample.attempt < kWithOneSize && dice.one_in(2))
      call.extent = resize(resized, kLongestSecondExtent, kLongestSecondExtent, Dice{dice.bits()});
    long_extent = resize(resized, kMostElements, longest_extent.value_or(kMostElements), Dice{dice.bits()});
    call.extent = std::max(call.extent, long_extent);
  }

  const Filling wanted = sample.attempt < kWithoutValues ? draw_filling(dice) : Filling::kOrdinary;
  const std::int64_t count = std::ssize(resized);
  const std::int64_t extreme = count == 0 || dice.one_in(3) ? -1 : dice.one_in(2) ? 0 : dice.below(count);
  const bool spreads_indices = dice.one_in(2);
  const bool varies_layouts = !dice.one_in(3);
  const bool follows_another = varies_layouts && dice.one_in(2);
  for (std::int64_t i = 0; i < count; ++i) {
    const Operand& operand = resized[i];
    VariedOperand& varied = call.operands[i];
    varied.seed = dice.bits();
    if (operand.domain && (wanted != Filling::kOrdinary || operand.shape != form.operands[i].shape))
      varied.filling = filling_for(operand, wanted, extreme >= 0 && extreme != i);
    if (operand.repeats && spreads_indices) varied.index_bound = std::max<std::int64_t>(long_extent, 0);

    Dice layout_dice{dice.bits()};
    const bool is_written = i == 0 && call.destination == Destination::kInPlace;
    const Arrangement arrangement = varies_layouts
                                        ? draw_arrangement(operand.domain && !is_written, layout_dice)
                                        : Arrangement::kContiguous;
    const Placement placement = place(operand.shape, arrangement, layout_dice);
    varied.placement = is_written ? with_guard_bands(placement) : placement;
    if (follows_another) {
      const bool is_plain = placement.arrangement == Arrangement::kContiguous;
      call.earlier.push_back(
          place(operand.shape, is_plain ? Arrangement::kPermuted : Arrangement::kContiguous, layout_dice));
    }
  }
  return call;
}

}  // namespace assay::variation
