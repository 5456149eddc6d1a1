// What a chain of views comes to, so that fewer ops can stand for it.
#pragma once

#include <cstdint>
#include <optional>

#include "core/repro/shrinking.h"

namespace assay::repro {

// A box of a tensor, with its axes then put in `order`.
struct PermutedBox {
  Sizes starts;
  Sizes lengths;
  Sizes order;
};

// Of a view of a contiguous tensor of `base` shape. None if it splits, joins, skips or repeats along an axis.
std::optional<PermutedBox> as_permuted_box(const Sizes& base, const Sizes& shape, const Sizes& strides,
                                           std::int64_t offset);

}  // namespace assay::repro
