// Grows a small call until its largest tensor is past the range of a 32-bit index.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/slabs/plan.h"

namespace assay::slabs {

inline constexpr std::array<std::int64_t, 2> kIndexLimits{std::int64_t{1} << 31, std::int64_t{1} << 32};
inline constexpr std::int64_t kFirstLargeSample = 1'000'000;
// The extents at which a call is tried, to see how its tensors grow.
inline constexpr std::array<std::int64_t, 2> kTrialExtents{24, 48};
// Of a second axis, so that rows are as long as a model's, and the kernels for long rows are chosen.
inline constexpr std::int64_t kWideExtent = 521;
// Values repeat after this many. It is prime, so an index that wraps round meets other values.
inline constexpr std::int64_t kValuePeriod = 65'537;

// Their numbers. They take the limits in turn.
std::vector<std::int64_t> large_samples(int effort);

// For each operand, an axis or kWhole: the sets of axes that may have to grow together, the likeliest first.
std::vector<std::vector<int>> growths_of(const std::vector<Extents>& operands);

struct Grown {
  std::int64_t extent = 0;
  std::vector<Extents> shapes;
};

// From the shapes of a call's tensors at each of kTrialExtents. None if no tensor grows.
std::optional<Grown> grow_past(std::int64_t limit, const std::vector<Extents>& first,
                               const std::vector<Extents>& second);

// What the audit of a sample holds at most, apart from a kernel's own scratch memory.
std::int64_t bytes_to_audit(std::int64_t operand_bytes, std::int64_t result_bytes, std::int64_t slab_elements,
                            bool compiles);

}  // namespace assay::slabs
