#include "binding/topics.h"

namespace assay::binding {

void bind_numeric(nanobind::module_& /*module*/) {}

}  // namespace assay::binding
