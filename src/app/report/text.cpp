// The two plain-text formats.
#include <ostream>

#include "app/expect/summary.h"
#include "app/report/report.h"
#include "app/report/summary.h"
#include "app/text/strings.h"

namespace assay {

void write_text_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options) {
  write_case_lines(out, run, options.color);
  write_summary(out, run, options.color);
  if (options.gate != nullptr) out << '\n' << printable(gate_summary(*options.gate));
}

void write_upstream_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options) {
  out << printable(options.gate != nullptr ? upstream_summary(*options.gate)
                                           : upstream_summary(sort_cases(run.cases, {})));
}

}  // namespace assay
