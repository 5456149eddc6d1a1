#pragma once

#include "core/numeric/tensor.h"

namespace assay::numeric::cpu {

// Widens packed floats of 32 bits or fewer. `count` is a multiple of kBlockStep.
void convert_floats(DType dtype, const void* from, int count, double* to);

}  // namespace assay::numeric::cpu
