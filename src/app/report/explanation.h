// The text of `assay explain`.
#pragma once

#include <iosfwd>
#include <string>

#include "app/triage/triaged_run.h"

namespace assay {

// `subject` is a model, a cause's id or the start of one, or empty for the whole run. Throws UserError if the
// run has no such model or cause.
void write_explanation(std::ostream& out, const TriagedRun& run, const std::string& subject, bool color);

}  // namespace assay
