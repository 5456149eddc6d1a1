#pragma once

#include <nanobind/nanobind.h>

namespace assay::binding {

void bind_slabs(nanobind::module_& module);

}  // namespace assay::binding
