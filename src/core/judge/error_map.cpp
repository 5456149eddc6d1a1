#include "core/judge/error_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <span>

#include "core/judge/gates.h"

namespace assay::judge {
namespace {

constexpr std::size_t kWorstShown = 5;
constexpr std::int64_t kPictureRows = 24;
constexpr std::int64_t kPictureColumns = 48;
// With fewer wrong elements than this for each index, a gap along an axis is chance.
constexpr std::int64_t kEnoughPerIndex = 4;

std::span<const double> values_of(const numeric::Tensor& tensor) {
  return {static_cast<const double*>(tensor.data), static_cast<std::size_t>(tensor.size())};
}

std::vector<std::int64_t> index_at(const numeric::Tensor& tensor, std::int64_t flat) {
  std::vector<std::int64_t> index(tensor.rank);
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    index[axis] = flat % tensor.shape[axis];
    flat /= tensor.shape[axis];
  }
  return index;
}

std::int64_t elements_after(const numeric::Tensor& tensor, int axis) {
  std::int64_t count = 1;
  while (++axis < tensor.rank) count *= tensor.shape[axis];
  return count;
}

// The indices along one axis at which some element is wrong.
std::vector<std::int64_t> hits_along(const numeric::Tensor& tensor, const std::vector<std::int64_t>& wrong,
                                     int axis) {
  const std::int64_t length = tensor.shape[axis];
  const std::int64_t stride = elements_after(tensor, axis);
  std::vector<bool> is_hit(length);
  for (const std::int64_t flat : wrong) is_hit[flat / stride % length] = true;
  std::vector<std::int64_t> hit;
  for (std::int64_t index = 0; index < length; ++index) {
    if (is_hit[index]) hit.push_back(index);
  }
  return hit;
}

std::int64_t period_of(const std::vector<std::int64_t>& hit) {
  std::int64_t period = 0;
  for (const std::int64_t index : hit) period = std::gcd(period, index - hit.front());
  return hit.size() > 2 ? period : 1;
}

std::optional<std::string> axis_pattern(const std::vector<std::int64_t>& hit, std::int64_t length, int axis,
                                        std::int64_t wrong) {
  const auto count = std::ssize(hit);
  if (count == length || wrong < kEnoughPerIndex * count) return std::nullopt;
  if (count == 1) {
    return hit[0] == length - 1 ? fmt::format("only the last index of axis {}", axis)
                                : fmt::format("only index {} of axis {}", hit[0], axis);
  }
  if (hit.back() - hit.front() + 1 == count) {
    if (hit.back() == length - 1)
      return fmt::format("the last {} of {} indices of axis {}", count, length, axis);
    return fmt::format("indices {} to {} of axis {}", hit.front(), hit.back(), axis);
  }
  if (const std::int64_t period = period_of(hit); period > 1) {
    return fmt::format("one index in every {} of axis {}, from {}", period, axis, hit.front() % period);
  }
  if (2 * count <= length) return fmt::format("{} of {} indices of axis {}", count, length, axis);
  return std::nullopt;
}

std::vector<std::string> find_patterns(const numeric::Tensor& tensor,
                                       const std::vector<std::int64_t>& wrong) {
  const auto count = std::ssize(wrong);
  if (count == 1) return {"a single element"};
  if (count < tensor.size() && wrong.front() == tensor.size() - count) {
    return {fmt::format("the last {} elements", count)};
  }
  std::vector<std::string> patterns;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (auto pattern = axis_pattern(hits_along(tensor, wrong, axis), tensor.shape[axis], axis, count)) {
      patterns.push_back(std::move(*pattern));
    }
  }
  if (patterns.empty())
    patterns.emplace_back(2 * count > tensor.size() ? "all over the tensor" : "scattered");
  return patterns;
}

// The last axis that has a pattern runs across the picture, and the others down it. A periodic axis is
// wrapped, since scaling it down would blur its stripes away.
void draw_picture(const numeric::Tensor& tensor, const std::vector<std::int64_t>& wrong, ErrorMap& map) {
  int across = tensor.rank - 1;
  std::int64_t period = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const auto hit = hits_along(tensor, wrong, axis);
    if (!axis_pattern(hit, tensor.shape[axis], axis, std::ssize(wrong))) continue;
    across = axis;
    period = period_of(hit);
  }
  const std::int64_t width = across < 0 ? 1 : tensor.shape[across];
  const std::int64_t inner = elements_after(tensor, across);
  const std::int64_t height = tensor.size() / width;
  const bool wraps = period > 1 && period <= kPictureColumns && width > kPictureColumns;
  const std::int64_t rows = std::min(height, kPictureRows);
  const std::int64_t columns = wraps ? kPictureColumns / period * period : std::min(width, kPictureColumns);
  std::vector<std::int64_t> counts(rows * columns);
  for (const std::int64_t flat : wrong) {
    const std::int64_t x = flat / inner % width;
    const std::int64_t y = flat / inner / width * inner + flat % inner;
    ++counts[y * rows / height * columns + (wraps ? x % columns : x * columns / width)];
  }
  map.rows = static_cast<int>(rows);
  map.columns = static_cast<int>(columns);
  for (const std::int64_t count : counts) {
    // Rounded up, so that a lone wrong element shows.
    const std::int64_t percent = (100 * count * rows * columns + tensor.size() - 1) / tensor.size();
    map.cells.push_back(static_cast<int>(std::min<std::int64_t>(percent, 100)));
  }
}

}  // namespace

ErrorMap map_errors(const numeric::Tensor& scores, const numeric::Tensor& observed,
                    const numeric::Tensor& exact) {
  const std::span<const double> z = values_of(scores);
  ErrorMap map{.total = scores.size()};
  if (z.empty()) return map;
  // A bias leaves no element far out, so then the farthest ones are shown.
  const double largest = std::ranges::max(z);
  const double limit = largest > kWorstGate ? kWorstGate : std::min(kRmsGate, largest / 2);
  std::vector<std::int64_t> wrong;
  for (std::int64_t flat = 0; flat < map.total; ++flat) {
    if (z[flat] > limit) wrong.push_back(flat);
  }
  map.wrong = std::ssize(wrong);
  if (wrong.empty()) return map;
  map.patterns = find_patterns(scores, wrong);
  draw_picture(scores, wrong, map);

  std::vector<std::int64_t> worst(std::min(wrong.size(), kWorstShown));
  std::ranges::partial_sort_copy(wrong, worst, [&z](std::int64_t a, std::int64_t b) { return z[a] > z[b]; });
  for (const std::int64_t flat : worst) {
    map.worst.push_back({index_at(scores, flat), fmt::format("{:.9g}", values_of(exact)[flat]),
                         fmt::format("{:.9g}", values_of(observed)[flat])});
  }
  return map;
}

ErrorMap map_of_whole(ErrorMap map, const slabs::Stretch& slab, std::int64_t extent, std::int64_t elsewhere) {
  for (WrongElement& element : map.worst) element.index.at(slab.axis) += slab.start;
  map.patterns.insert(map.patterns.begin(),
                      fmt::format("{} in the slab at indices {} to {} of axis {}, and within that slab:",
                                  map.wrong, slab.start, slab.start + slab.length - 1, slab.axis));
  map.wrong += elsewhere;
  map.total = map.total / slab.length * extent;
  return map;
}

}  // namespace assay::judge
