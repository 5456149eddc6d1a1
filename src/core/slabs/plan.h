// Cuts a computation on large tensors into slabs, so that its fp64 values never exist all at once.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/semantics/splits.h"

namespace assay::slabs {

using semantics::Extents;

// The elements that one tensor of a slab should have. A GPU needs more to stay busy.
inline constexpr std::int64_t kHostSlabElements = std::int64_t{1} << 21;
inline constexpr std::int64_t kDeviceSlabElements = std::int64_t{1} << 24;
// A tensor of up to this many slabs is left whole, so that ordinary sizes pay nothing.
inline constexpr std::int64_t kSlabsLeftWhole = 8;

std::int64_t elements_of(const Extents& shape);

// Its tensors are positions in Flow::shapes.
struct FlowCall {
  semantics::CallShapes call;  // whose shapes are left empty
  std::vector<int> operands;
  std::vector<int> results;
};

struct Flow {
  std::vector<Extents> shapes;
  std::vector<FlowCall> calls;
  std::vector<int> written;  // in place
};

// A part of one axis.
struct Stretch {
  int axis = 0;
  std::int64_t start = 0;
  std::int64_t length = 0;
};

struct SlabPlan {
  // For each tensor.
  std::vector<int> axes;
  std::vector<semantics::Merge> merges;
  std::vector<std::int64_t> extents;

  std::int64_t units = 1;  // the most slabs that all of those extents can be cut into alike
  std::int64_t slabs = 1;
  std::int64_t largest = 0;  // the elements of any slab's largest tensor

  // None for a tensor that is not cut.
  std::optional<Stretch> stretch(int tensor, std::int64_t slab) const;
  // Of the whole, as a fraction.
  double share(std::int64_t slab) const;
};

// The cut that leaves the smallest tensors. None if they are small already, or if no cut helps. A slab whose
// tensors are still large can be planned again.
std::optional<SlabPlan> plan_slabs(const Flow& flow, std::int64_t slab_elements);

// Whether a score against the floor `guess` says what one against `floor` would.
bool holds_for_floor(double score, double guess, double floor);

// Whether one slab's score puts the whole result outside its envelope, however right the others are.
bool condemns_whole(double score);

}  // namespace assay::slabs
