#include <nanobind/nanobind.h>

#include "binding/topics.h"

NB_MODULE(_native, module) {
  // Module-level caches hold a few objects until exit.
  nanobind::set_leak_warnings(false);
  assay::binding::bind_results(module);
  assay::binding::bind_semantics(module);
  assay::binding::bind_numeric(module);
  assay::binding::bind_judge(module);
  assay::binding::bind_identities(module);
  assay::binding::bind_blame(module);
  assay::binding::bind_repro(module);
  assay::binding::bind_variation(module);
  assay::binding::bind_fuzz(module);
}
