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
constexpr int kWithoutSizes = 3;
constexpr int kWithoutValues = 4;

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

std::vector<Resizing> resizings_of(const std::vector<Operand>& operands, bool by_place) {
  std::vector<Resizing> found;
  for (const Operand& operand : operands) {
    for (std::int64_t axis = 0; axis < std::ssize(operand.shape); ++axis) {
      const Resizing resizing{operand.shape[axis], by_place ? std::ssize(operand.shape) - axis : 0};
      const auto can_follow = [&](const Operand& other) {
        // An index need not line up from the right with what it addresses.
        if (other.is_index) return std::ranges::count(other.shape, resizing.from) == 0;
        return other.domain || resizing.apply(other.shape, 0) == other.shape;
      };
      if (resizing.from > 1 && std::ranges::all_of(operands, can_follow)) found.push_back(resizing);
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

// Gives the new extent, or -1 if `shapes` stay as they are.
std::int64_t resize(const std::vector<Operand>& operands, std::optional<std::int64_t> longest, Dice dice,
                    std::vector<Extents>& shapes) {
  const auto resizings = resizings_of(operands, !dice.one_in(3));
  if (resizings.empty()) return -1;
  const Resizing resizing = dice.pick(resizings);
  std::int64_t extent = dice.one_in(12) ? 0 : draw_extent(longest_that_fits(operands, resizing), dice);
  extent = std::min(extent, longest.value_or(extent));
  if (extent < resizing.from && std::ranges::any_of(operands, &Operand::is_index)) return -1;
  for (Extents& shape : shapes) shape = resizing.apply(shape, extent);
  return extent;
}

// A later operand may be a count of iterations, such as a polynomial's degree, and so is never enormous.
Filling filling_for(const Domain& domain, Filling wanted, bool is_first) {
  const bool is_enormous = wanted == Filling::kHuge || wanted == Filling::kNonFinite;
  return admits(domain, wanted) && (is_first || !is_enormous) ? wanted : Filling::kOrdinary;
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

  std::vector<Extents> shapes;
  shapes.reserve(form.operands.size());
  for (const Operand& operand : form.operands) shapes.push_back(operand.shape);
  if (form.keeps_layouts) return call;
  if (sample.attempt < kWithoutSizes && !dice.one_in(4))
    call.extent = resize(form.operands, longest_extent, Dice{dice.bits()}, shapes);

  using enum Filling;
  const Filling wanted =
      sample.attempt < kWithoutValues
          ? dice.pick(std::array{kOrdinary, kOrdinary, kOrdinary, kTiny, kHuge, kTied, kOneSign, kNonFinite})
          : kOrdinary;
  const bool varies_layouts = !dice.one_in(3);
  const bool follows_another = varies_layouts && dice.one_in(2);
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const auto& domain = form.operands[i].domain;
    VariedOperand& varied = call.operands[i];
    varied.seed = dice.bits();
    if (domain && (wanted != kOrdinary || shapes[i] != form.operands[i].shape))
      varied.filling = filling_for(*domain, wanted, i == 0);

    Dice layout_dice{dice.bits()};
    const bool is_written = i == 0 && call.destination == Destination::kInPlace;
    const Arrangement arrangement =
        varies_layouts ? draw_arrangement(domain && !is_written, layout_dice) : Arrangement::kContiguous;
    const Placement placement = place(shapes[i], arrangement, layout_dice);
    varied.placement = is_written ? with_guard_bands(placement) : placement;
    if (follows_another) {
      const bool is_plain = placement.arrangement == Arrangement::kContiguous;
      call.earlier.push_back(
          place(shapes[i], is_plain ? Arrangement::kPermuted : Arrangement::kContiguous, layout_dice));
    }
  }
  return call;
}

}  // namespace assay::variation
