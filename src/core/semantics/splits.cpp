#include "core/semantics/splits.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

#include "core/semantics/axis_rules.h"

namespace assay::semantics {
namespace {

bool lists(std::string_view words, std::string_view word) {
  return (" " + std::string(words) + " ").find(" " + std::string(word) + " ") != std::string::npos;
}

// The backward op of one that works on its last axes does so too.
bool applies(const AxisRule& rule, std::string_view op) {
  if (lists(rule.ops, op)) return true;
  constexpr std::string_view kBackward = "_backward";
  return rule.last_axes > 0 && op.ends_with(kBackward) &&
         lists(rule.ops, op.substr(0, op.size() - kBackward.size()));
}

int rank_of(const Extents& shape) { return static_cast<int>(shape.size()); }

std::int64_t elements_before(const Extents& shape, int axis) {
  return std::accumulate(shape.begin(), shape.begin() + axis, std::int64_t{1}, std::multiplies<>());
}

// The splits that one rule allows for one call.
class Splitter {
 public:
  Splitter(const AxisRule& rule, const CallShapes& call) : rule_(rule), call_(call) {}

  std::vector<Split> splits() && {
    switch (rule_.family) {
      case Family::kBroadcast:
        add_last_axes(rank_of(call_.results.front()));
        break;
      case Family::kAlong:
        add_along();
        break;
      case Family::kBatched:
        add_batched();
        break;
      case Family::kIndexed:
        add_indexed();
        break;
      case Family::kReshape:
        add_reshaped();
        break;
      case Family::kPermute:
        add_permuted();
        break;
      case Family::kListed:
        for (const Way& way : rule_.ways) add_listed(way);
        break;
    }
    return std::move(splits_);
  }

 private:
  using Axis = std::optional<int>;  // as in a Way; none for a whole tensor
  using AxisOf = std::function<Axis(std::size_t position, const Extents& shape)>;

  Extents setting(std::string_view names) const {
    for (const auto& [name, numbers] : call_.settings) {
      if (lists(names, name)) return numbers;
    }
    return {};
  }

  Merge merge_of(std::size_t result) const {
    return result < rule_.merges.size() ? rule_.merges[result] : Merge::kNone;
  }

  // Only if the axes exist and are equally long.
  void add(const AxisOf& of_operand, const AxisOf& of_result, bool merges) {
    std::int64_t extent = 0;
    bool fits = true;
    const auto resolve = [&](Axis given, const Extents& shape) {
      if (!given) return kWhole;
      const int axis = *given < 0 ? rank_of(shape) + *given : *given;
      if (*given < 0 && (axis < 0 || shape[axis] == 1)) return kWhole;
      if (axis < rank_of(shape) && extent == 0) extent = shape[axis];
      fits = fits && axis < rank_of(shape) && shape[axis] == extent;
      return axis;
    };
    Split split;
    for (std::size_t i = 0; i < call_.operands.size(); ++i) {
      split.operands.push_back(resolve(of_operand(i, call_.operands[i]), call_.operands[i]));
    }
    for (std::size_t i = 0; i < call_.results.size(); ++i) {
      const Extents& shape = call_.results[i];
      split.merges.push_back(merges ? merge_of(i) : Merge::kNone);
      const bool is_absent = i > 0 && (shape.empty() || shape == Extents{0});
      const bool is_cut = !is_absent && split.merges.back() == Merge::kNone;
      split.results.push_back(is_cut ? resolve(of_result(i, shape), shape) : kWhole);
    }
    const bool makes_first = split.results.front() != kWhole || split.merges.front() != Merge::kNone;
    if (fits && extent > 1 && makes_first) splits_.push_back(std::move(split));
  }

  void add_alike(const AxisOf& axis_of, bool merges) {
    add([&](std::size_t i, const Extents& shape) { return is_whole(i) ? Axis() : axis_of(i, shape); },
        axis_of, merges);
  }

  bool is_whole(std::size_t operand) const { return lists(rule_.whole, call_.names[operand]); }

  void add_last_axes(int count) {
    for (int axis = -count; axis < 0; ++axis) add_alike([axis](auto, auto) { return axis; }, false);
  }

  void add_indexed() {
    const Extents entries = setting("indices");
    int untouched = rank_of(call_.operands.front()) - static_cast<int>(entries.empty() ? 0 : entries.front());
    for (std::size_t i = 0; i < call_.operands.size(); ++i) {
      // It may be a mask, which takes up as many axes as it has.
      if (is_whole(i)) untouched -= std::max(rank_of(call_.operands[i]) - 1, 0);
    }
    add_last_axes(untouched);
  }

  void add_batched() {
    const int named = rank_of(setting("normalized_shape")) + rank_of(setting("pad")) / 2;
    const int last_axes = std::max({rule_.last_axes, named, rank_of(setting("kernel_size"))});
    for (int axis = 0; axis < rank_of(call_.operands.front()) - last_axes; ++axis) {
      add_alike([axis](auto, auto) { return axis; }, true);
    }
  }

  void add_along() {
    int rank = rank_of(call_.results.front());
    for (const Extents& shape : call_.operands) rank = std::max(rank, rank_of(shape));
    Extents along = setting("dim dims");
    for (std::int64_t& axis : along) axis += axis < 0 ? rank : 0;
    for (int axis = 0; axis < rank; ++axis) {
      if (along.empty() || std::ranges::count(along, axis) > 0) {
        add_across(axis);
        continue;
      }
      const auto dropped =
          static_cast<int>(std::ranges::count_if(along, [axis](auto a) { return a < axis; }));
      add_alike(
          [&](auto, const Extents& shape) {
            if (shape.empty()) return Axis();
            const int lacking = rank - rank_of(shape);
            return Axis(lacking == 0                ? axis
                        : lacking == rank_of(along) ? axis - dropped
                                                    : rank);  // or none fits
          },
          false);
    }
  }

  // Along an axis that the op works on.
  void add_across(int axis) {
    if (!rule_.picks.empty()) {
      add(
          [&](std::size_t i, const Extents& shape) {
            return call_.names[i] == rule_.picks ? Axis(shape.size() == 1 ? 0 : axis) : Axis();
          },
          [axis](auto, auto) { return axis; }, false);
    }
    const bool reduces = call_.operands.size() == 1 && call_.results.size() == 1 &&
                         call_.results.front() != call_.operands.front();
    if (reduces && !rule_.merges.empty()) add_alike([axis](auto, auto) { return axis; }, true);
  }

  void add_reshaped() {
    const Extents& from = call_.operands.front();
    const Extents& to = call_.results.front();
    if (elements_before(from, rank_of(from)) != elements_before(to, rank_of(to))) return;
    for (int a = 0; a < rank_of(from); ++a) {
      for (int b = 0; b < rank_of(to); ++b) {
        if (elements_before(from, a) == elements_before(to, b) && std::gcd(from[a], to[b]) > 1) {
          splits_.push_back({{a}, {b}, {Merge::kNone}});
        }
      }
    }
  }

  void add_permuted() {
    const int rank = rank_of(call_.operands.front());
    if (rank < 2) return add_last_axes(rank);
    const auto positive = [rank](std::int64_t axis) { return static_cast<int>((axis + rank) % rank); };
    Extents order = setting("dims");
    if (order.empty()) {
      order.resize(rank);
      std::iota(order.begin(), order.end(), 0);
      const Extents first = setting("dim0");
      const Extents second = setting("dim1");
      std::swap(order[first.empty() ? 0 : positive(first[0])],
                order[second.empty() ? 1 : positive(second[0])]);
    }
    for (int axis = 0; axis < rank; ++axis) {
      add([&](auto, auto) { return positive(order[axis]); }, [axis](auto, auto) { return axis; }, false);
    }
  }

  void add_listed(const Way& way) {
    add(
        [&](std::size_t i, auto) {
          const auto found = std::ranges::find(way.operands, call_.names[i], [](auto& x) { return x.first; });
          return found == way.operands.end() ? Axis() : found->second;
        },
        [&](std::size_t i, auto) { return i < way.results.size() ? way.results[i] : Axis(); }, true);
  }

  const AxisRule& rule_;
  const CallShapes& call_;
  std::vector<Split> splits_;
};

}  // namespace

std::vector<Split> splits_of(const CallShapes& call) {
  if (call.results.empty()) return {};
  std::vector<Split> splits;
  bool is_listed = false;
  for (const AxisRule& rule : axis_rules()) {
    if (!applies(rule, call.op) || (call.operands.empty() && rule.family != Family::kBroadcast)) continue;
    is_listed = true;
    for (Split& split : Splitter(rule, call).splits()) splits.push_back(std::move(split));
  }
  return is_listed || !call.pointwise ? splits : Splitter({.family = Family::kBroadcast}, call).splits();
}

}  // namespace assay::semantics
