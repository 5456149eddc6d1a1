// The summary that ends `assay run`, and is `assay report`'s text format.
#pragma once

#include <iosfwd>

#include "app/triage/triaged_run.h"

namespace assay {

// What is wrong, where, how much was judged, and the commands to type next.
void write_summary(std::ostream& out, const TriagedRun& run, bool color);

// One line for each case; in a large run, only for those that did not pass.
void write_case_lines(std::ostream& out, const TriagedRun& run, bool color);

}  // namespace assay
