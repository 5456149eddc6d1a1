#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "core/numeric/tensor.h"

namespace assay::binding {

// Borrows the tensor inside a DLPack capsule. The capsule is not consumed, and must outlive the result.
numeric::Tensor borrow(nanobind::handle capsule);

// The same, for a capsule or None.
std::optional<numeric::Tensor> borrow_optional(nanobind::handle capsule);

}  // namespace assay::binding
