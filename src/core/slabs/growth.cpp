#include "core/slabs/growth.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace assay::slabs {
namespace {

constexpr int kEffortPerRound = 32;  // of one sample for each limit
// One element in this many lies past the limit, so that a sum which leaves them out is plainly wrong.
constexpr std::int64_t kOvershoot = 32;
constexpr std::int64_t kLanesOfASlab = 16;  // alive at once in a trial
constexpr std::size_t kLeadingOperands = 3;

}  // namespace

std::vector<std::int64_t> large_samples(int effort) {
  std::vector<std::int64_t> numbers(kIndexLimits.size() * std::max(1, effort / kEffortPerRound));
  std::iota(numbers.begin(), numbers.end(), kFirstLargeSample);
  return numbers;
}

std::vector<std::vector<int>> growths_of(const std::vector<Extents>& operands) {
  std::vector<std::vector<int>> growths;
  for (std::size_t lead = 0; lead < std::min(operands.size(), kLeadingOperands); ++lead) {
    const Extents& shape = operands[lead];
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      // Indices into the axis must stay valid.
      if (shape[axis] == 0 || shape[axis] > kTrialExtents[0]) continue;
      const auto add = [&](const std::function<std::ptrdiff_t(const Extents&)>& partner_in) {
        std::vector<int> axes;
        for (const Extents& other : operands) {
          const auto partner = static_cast<int>(&other == &shape ? axis : partner_in(other));
          const bool is_alike = partner >= 0 && partner < std::ssize(other) && other[partner] == shape[axis];
          axes.push_back(is_alike ? partner : semantics::kWhole);
        }
        if (std::ranges::count(growths, axes) == 0) growths.push_back(std::move(axes));
      };
      add([&](const Extents& other) { return std::ssize(other) - std::ssize(shape) + axis; });
      add([&](const Extents&) { return axis; });
      add([&](const Extents& other) { return std::ranges::find(other, shape[axis]) - other.begin(); });
      add([](const Extents&) { return semantics::kWhole; });
    }
  }
  return growths;
}

std::optional<Grown> grow_past(std::int64_t limit, const std::vector<Extents>& first,
                               const std::vector<Extents>& second) {
  if (!std::ranges::equal(first, second, {}, &Extents::size, &Extents::size)) return std::nullopt;
  const auto shapes_at = [&](std::int64_t extent) {
    std::vector<Extents> shapes = first;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      for (std::size_t axis = 0; axis < shapes[i].size(); ++axis) {
        const std::int64_t gain = std::max<std::int64_t>(second[i][axis] - first[i][axis], 0);
        shapes[i][axis] += gain * (extent - kTrialExtents[0]) / (kTrialExtents[1] - kTrialExtents[0]);
      }
    }
    return shapes;
  };
  const std::int64_t target = limit + limit / kOvershoot;
  const auto falls_short = [&](std::int64_t extent) {
    return std::ranges::all_of(shapes_at(extent), [&](const Extents& s) { return elements_of(s) < target; });
  };
  std::int64_t enough = kTrialExtents[0];
  for (; falls_short(enough); enough *= 2) {
    if (enough > target) return std::nullopt;
  }
  for (std::int64_t step = enough / 2; step > 0; step /= 2) {
    while (enough - step >= kTrialExtents[0] && !falls_short(enough - step)) enough -= step;
  }
  const std::int64_t extent = enough | 1;  // an odd one leaves a tail for every vector and block
  return Grown{extent, shapes_at(extent)};
}

std::int64_t bytes_to_audit(std::int64_t operand_bytes, std::int64_t result_bytes, std::int64_t slab_elements,
                            bool compiles) {
  // A wrong call is made again beside its first result, and a probe copies what a kernel wrote.
  return operand_bytes + (compiles ? 3 : 2) * result_bytes +
         kLanesOfASlab * slab_elements * std::int64_t{sizeof(double)};
}

}  // namespace assay::slabs
