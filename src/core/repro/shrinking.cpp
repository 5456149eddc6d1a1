#include "core/repro/shrinking.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace assay::repro {
namespace {

// An operand's position, and one of its axes.
using Axis = std::pair<std::size_t, std::size_t>;
// Axes of one size, which change together.
using AxisGroup = std::vector<Axis>;

// Few kernels check their indices, and batch and channel are the axes that indices seldom address.
constexpr std::size_t kAxesSafeBesideIndices = 2;
// An argument this small may be an axis or a stride rather than a size.
constexpr std::int64_t kMostAxes = 4;

// Powers of two and the sizes just past them, since faults hide in vector bodies and in their tails.
Sizes sizes_below(std::int64_t size) {
  Sizes ladder;
  for (std::int64_t power = 2; power < size; power *= 2) {
    ladder.push_back(power);
    if (power + 1 < size) ladder.push_back(power + 1);
  }
  return ladder;
}

std::int64_t element_count(const Sizes& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Sizes strides_for(const Operand& operand, const Sizes& shape) {
  if (operand.is_aliased) return operand.strides;
  std::vector<std::size_t> inner_first(shape.size());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  std::ranges::stable_sort(inner_first, {}, [&](std::size_t axis) {
    return std::pair(operand.strides[axis], operand.shape[axis] > 1);
  });
  Sizes strides = operand.strides;
  std::int64_t old_extent = 1;
  std::int64_t extent = 1;
  for (const std::size_t axis : inner_first) {
    if (operand.strides[axis] == 0) continue;
    const std::int64_t gap = operand.shape[axis] > 1 ? operand.strides[axis] - old_extent : 0;
    if (gap < 0) return operand.strides;
    strides[axis] = extent + gap;
    old_extent = (old_extent + gap) * operand.shape[axis];
    extent = strides[axis] * shape[axis];
  }
  return strides;
}

class Shrinker {
 public:
  Shrinker(std::vector<Operand> operands, Hotspot hotspot, const ResizeFails& fails)
      : operands_(std::move(operands)), hotspot_(std::move(hotspot)), fails_(fails) {}

  // Every axis of each size, longest first.
  [[nodiscard]] std::vector<AxisGroup> groups_by_size() const {
    std::map<std::int64_t, AxisGroup, std::greater<>> by_size;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      for (std::size_t axis = 0; axis < operands_[i].shape.size(); ++axis) {
        if (operands_[i].shape[axis] > 1) by_size[operands_[i].shape[axis]].emplace_back(i, axis);
      }
    }
    std::vector<AxisGroup> groups;
    for (auto& entry : by_size) {
      if (is_safe(entry.second)) groups.push_back(std::move(entry.second));
    }
    return groups;
  }

  // Axes that share a size by chance, such as height and width: each of the largest operand's on its own.
  [[nodiscard]] std::vector<AxisGroup> groups_by_position() const {
    const auto largest = std::ranges::max_element(operands_, {}, [](const Operand& operand) {
      return std::pair(operand.shape.size(), element_count(operand.shape));
    });
    std::vector<AxisGroup> groups;
    for (const AxisGroup& alike : groups_by_size()) {
      if (std::ranges::count(largest->shape, size_of(alike)) < 2) continue;
      std::map<std::size_t, AxisGroup> by_position;
      for (const Axis& axis : alike) {
        if (operands_[axis.first].shape.size() == largest->shape.size())
          by_position[axis.second].push_back(axis);
      }
      for (auto& entry : by_position) {
        if (is_safe(entry.second)) groups.push_back(std::move(entry.second));
      }
    }
    return groups;
  }

  bool try_size(const std::vector<AxisGroup>& groups, std::int64_t size) {
    Resize resize;
    for (const Operand& operand : operands_)
      resize.windows.push_back({Sizes(operand.shape.size()), operand.shape, {}});
    for (const AxisGroup& group : groups) {
      if (size_of(group) <= size) continue;
      resize.sizes[size_of(group)] = size;
      for (const Axis& axis : group) {
        resize.windows[axis.first].shape[axis.second] = size;
        resize.windows[axis.first].starts[axis.second] = start_of(axis, size);
      }
    }
    std::vector<Sizes> shapes;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      resize.windows[i].strides = strides_for(operands_[i], resize.windows[i].shape);
      shapes.push_back(resize.windows[i].shape);
    }
    if (resize.sizes.empty() || !tried_.insert(shapes).second) return false;
    auto hotspot = fails_(resize);
    if (!hotspot) return false;
    hotspot_ = std::move(*hotspot);
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      operands_[i].shape = resize.windows[i].shape;
      operands_[i].strides = resize.windows[i].strides;
    }
    return true;
  }

  void shrink_each(const std::vector<AxisGroup>& groups, bool cheap) {
    for (const AxisGroup& group : groups) try_size({group}, 1);
    for (const AxisGroup& group : groups) {
      const Sizes ladder = sizes_below(size_of(group));
      for (std::size_t low = 0, high = ladder.size(); low < high;) {
        const std::size_t next = cheap ? low : (low + high - 1) / 2;
        if (try_size({group}, ladder[next])) {
          high = next;
        } else {
          low = next + 1;
        }
      }
    }
  }

 private:
  [[nodiscard]] std::int64_t size_of(const AxisGroup& group) const {
    return operands_[group.front().first].shape[group.front().second];
  }

  [[nodiscard]] bool is_safe(const AxisGroup& group) const {
    if (std::ranges::none_of(operands_, &Operand::holds_indices)) return true;
    const auto is_leading = [](const Axis& axis) { return axis.second < kAxesSafeBesideIndices; };
    const auto is_of_indices = [this](const Axis& axis) { return operands_[axis.first].holds_indices; };
    return std::ranges::all_of(group, is_leading) && std::ranges::any_of(group, is_of_indices);
  }

  [[nodiscard]] std::int64_t start_of(const Axis& axis, std::int64_t size) const {
    const Operand& operand = operands_[axis.first];
    const std::int64_t old_size = operand.shape[axis.second];
    const Sizes& shape = hotspot_.shape;
    const bool lines_up = shape.size() == operand.shape.size() && shape[axis.second] == old_size;
    const auto match =
        lines_up ? axis.second : static_cast<std::size_t>(std::ranges::find(shape, old_size) - shape.begin());
    // Moving one of several views would change how they overlap.
    if (match == shape.size() || std::ranges::any_of(operands_, &Operand::is_aliased)) return 0;
    return std::min(hotspot_.index[match] / size * size, old_size - size);
  }

  std::vector<Operand> operands_;
  Hotspot hotspot_;
  const ResizeFails& fails_;
  std::set<std::vector<Sizes>> tried_;
};

}  // namespace

std::int64_t Resize::as_size(std::int64_t argument) const {
  return argument > kMostAxes && sizes.contains(argument) ? sizes.at(argument) : argument;
}

std::int64_t Resize::as_product(std::int64_t argument) const {
  std::int64_t product = 1;
  for (auto size = sizes.rbegin(); size != sizes.rend() && size->first > kMostAxes; ++size) {
    for (; argument > 0 && argument % size->first == 0; argument /= size->first) product *= size->second;
  }
  return product * argument;
}

void shrink(std::vector<Operand> operands, Hotspot hotspot, bool cheap, const ResizeFails& fails) {
  if (operands.empty()) return;
  Shrinker shrinker(std::move(operands), std::move(hotspot), fails);
  if (shrinker.try_size(shrinker.groups_by_size(), 1)) return;
  shrinker.try_size(shrinker.groups_by_size(), 2);
  shrinker.shrink_each(shrinker.groups_by_size(), cheap);
  shrinker.shrink_each(shrinker.groups_by_position(), cheap);
}

}  // namespace assay::repro
