#include "core/variation/calls.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/variation/resizing.h"

namespace assay::variation {
namespace {

constexpr int kUnvariedEvery = 16;
// The first attempts that go without each kind of change.
constexpr int kWithOneSize = 2;
constexpr int kWithoutSizes = 4;
constexpr int kWithoutValues = 5;
// Beside a long axis, another may be as long as this, such as the channels beside the positions.
constexpr std::int64_t kLongestSecondExtent = 65;
constexpr std::int64_t kLongestHarmlessExtent = 17;
constexpr double kMostCost = 0x1p20;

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

std::int64_t form_of_sample(SampleId sample, const std::vector<std::int64_t>& elements) {
  Extents order(elements.size());
  std::iota(order.begin(), order.end(), 0);
  std::uint64_t number = sample.number;
  if (number >= order.size() && std::ranges::max(elements) > 1) {
    number -= order.size();
    std::erase_if(order, [&](std::int64_t form) { return elements[form] <= 1; });
    number += order.size();
  }
  Dice{sample.seed, number / order.size()}.shuffle(order);
  return order[number % order.size()];
}

VariedCall vary(const CallForm& form, SampleId sample, std::optional<std::int64_t> growth) {
  VariedCall call{.operands = std::vector<VariedOperand>(form.operands.size())};
  if (sample.number % kUnvariedEvery == 0 || sample.attempt >= kAttempts - 1) return call;
  Dice dice{sample.seed, sample.number, static_cast<std::uint64_t>(sample.attempt)};
  if (dice.one_in(2)) call.destination = dice.pick(form.destinations);
  if (!form.keeps_layouts) call.out_arrangement = draw_arrangement(false, dice);
  call.gradient_arrangement = draw_arrangement(true, dice);
  if (form.keeps_layouts) return call;

  std::vector<Operand> resized = form.operands;
  if (sample.attempt < kWithoutSizes && !dice.one_in(5)) {
    if (sample.attempt < kWithOneSize && dice.one_in(2))
      call.extent =
          resize(resized, form.refuses_misfits, kLongestSecondExtent, kMostElements, Dice{dice.bits()});
    call.long_extent = resize(resized, form.refuses_misfits, kMostElements, growth.value_or(kMostElements),
                              Dice{dice.bits()});
    call.extent = std::max(call.extent, call.long_extent);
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
    if (operand.repeats && spreads_indices) varied.index_bound = std::max<std::int64_t>(call.long_extent, 0);

    Dice layout_dice{dice.bits()};
    const bool is_written = operand.is_written || (i == 0 && call.destination == Destination::kInPlace);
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

bool may_be_too_large(const VariedCall& call) { return call.extent > kLongestHarmlessExtent; }

bool is_too_large(const VariedCall& call, const VariedCall& small, const VariedCall& large, double small_cost,
                  double large_cost) {
  if (call.long_extent <= large.long_extent) return large_cost > kMostCost;
  const auto ratio = [](const VariedCall& a, const VariedCall& b) {
    return static_cast<double>(a.long_extent) / static_cast<double>(b.long_extent);
  };
  const double power = std::log(std::max(large_cost / small_cost, 1.0)) / std::log(ratio(large, small));
  return large_cost * std::pow(ratio(call, large), power) > kMostCost;
}

}  // namespace assay::variation
