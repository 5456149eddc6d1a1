// A run in each of the formats of `assay report`. Every writer streams, so memory does not grow with the
// output.
#pragma once

#include <iosfwd>

#include "app/expect/gate.h"
#include "app/triage/triaged_run.h"

namespace assay {

struct ReportOptions {
  const Gate* gate = nullptr;    // the cases sorted against --expect, if it was given
  const Cause* cause = nullptr;  // Markdown: the one cause to report
  bool color = false;
};

void write_text_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options);
void write_json_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options);
void write_markdown_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options);
void write_html_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options);
void write_junit_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options);
void write_csv_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options);
void write_upstream_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options);

}  // namespace assay
