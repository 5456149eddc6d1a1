#pragma once

#include "core/numeric/tensor.h"
#include "core/results/finding.h"

namespace assay::judge {

// Says where the errors lie. All three are contiguous float64 tensors on the host; `scores` holds each
// element's |z|.
ErrorMap map_errors(const numeric::Tensor& scores, const numeric::Tensor& observed,
                    const numeric::Tensor& exact);

}  // namespace assay::judge
