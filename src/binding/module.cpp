#include <nanobind/nanobind.h>

#include "binding/topics.h"

NB_MODULE(_native, module) {
  assay::binding::bind_numeric(module);
  assay::binding::bind_judge(module);
}
