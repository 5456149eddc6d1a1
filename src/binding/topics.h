// The extension is bound one topic to a file.
#pragma once

#include <nanobind/nanobind.h>

namespace assay::binding {

void bind_convolution(nanobind::module_& module);
void bind_raw_kernels(nanobind::module_& module);
void bind_numeric(nanobind::module_& module);
void bind_identities(nanobind::module_& module);
void bind_judge(nanobind::module_& module);
void bind_blame(nanobind::module_& module);
void bind_results(nanobind::module_& module);
void bind_semantics(nanobind::module_& module);
void bind_repro(nanobind::module_& module);
void bind_variation(nanobind::module_& module);
void bind_fuzz(nanobind::module_& module);

}  // namespace assay::binding
