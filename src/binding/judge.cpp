#include "binding/topics.h"

namespace assay::binding {

void bind_judge(nanobind::module_& /*module*/) {}

}  // namespace assay::binding
