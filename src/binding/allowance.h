#pragma once

#include "core/numeric/kernels.h"

namespace assay::binding {

// Python handles it whole, so that no threshold can be read or set there.
struct Allowance {
  numeric::Envelope envelope;
};

}  // namespace assay::binding
