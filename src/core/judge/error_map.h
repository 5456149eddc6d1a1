#pragma once

#include "core/numeric/tensor.h"
#include "core/results/finding.h"
#include "core/slabs/plan.h"

namespace assay::judge {

// Says where the errors lie. All three are contiguous float64 tensors on the host; `scores` holds each
// element's |z|.
ErrorMap map_errors(const numeric::Tensor& scores, const numeric::Tensor& observed,
                    const numeric::Tensor& exact);

// From the map of the slab with the worst errors. `elsewhere` counts the wrong elements in the other slabs.
ErrorMap map_of_whole(ErrorMap map, const slabs::Stretch& slab, std::int64_t extent, std::int64_t elsewhere);

}  // namespace assay::judge
