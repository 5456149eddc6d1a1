// `assay upstream`: runs a request through the engine, and reports it as upstream would.
#pragma once

#include "app/upstream/request.h"

namespace assay::upstream {

// False only if expectations were given and not met.
bool run_request(const Request& request);

}  // namespace assay::upstream
