// Scores one tensor against its reference, a slab at a time, so that memory does not grow with its size.
#pragma once

#include <optional>
#include <vector>

#include "core/numeric/kernels.h"

namespace assay::compare {

// Of one shape. Either all are floats, or none is.
struct Triple {
  numeric::Tensor got;
  numeric::Tensor reference;
  std::optional<numeric::Tensor> baseline;
};

struct WorstElement {
  std::vector<std::int64_t> index;
  double got = 0;
  double reference = 0;
};

struct Measurement {
  numeric::Sums got;
  numeric::Sums baseline;             // against the envelope that it widened
  std::optional<WorstElement> worst;  // absent when every element is near its reference
};

Measurement measure(const Triple& tensors, const numeric::Envelope& envelope, numeric::Queue queue);

}  // namespace assay::compare
