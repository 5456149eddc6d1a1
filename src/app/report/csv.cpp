#include <fmt/format.h>

#include <ostream>

#include "app/report/escape.h"
#include "app/report/report.h"
#include "core/explain/explain.h"
#include "core/results/json.h"

namespace assay {
namespace {

constexpr const char* kCsvHeader =
    "suite,model,dtype,mode,device,status,upstream_status,seconds,ops_judged,ops_total,kernels_judged,"
    "kernels_total,"
    "causes,grade,side,stage,op,module,source,score,error";
constexpr std::size_t kCsvFindingColumns = 7;

std::vector<std::string> csv_fields(const CaseResult& result, const std::vector<const Cause*>& causes) {
  const CaseKey& key = result.key;
  std::vector<std::string> fields{
      key.suite,  key.model,     shown_dtype(result),    key.mode,
      key.device, result.status, result.upstream_status, fmt::format("{:.2f}", result.seconds)};
  for (const char* check : {"ops", "kernels"}) {
    const auto found = result.coverage.find(check);
    const Coverage coverage = found == result.coverage.end() ? Coverage{} : found->second;
    fields.insert(fields.end(), {std::to_string(coverage.judged), std::to_string(coverage.total)});
  }
  std::string& ids = fields.emplace_back();
  for (const Cause* cause : causes) ids += (ids.empty() ? "" : " ") + cause->id;
  if (result.findings.empty()) {
    fields.resize(fields.size() + kCsvFindingColumns);
  } else {
    const Finding& worst = result.findings.front();
    fields.insert(fields.end(), {name_of(worst.grade), name_of(worst.side), name_of(worst.stage),
                                 worst.ops.empty() ? "" : worst.ops.front(), worst.module, worst.source,
                                 fmt::format("{:.4g}", worst.score)});
  }
  fields.push_back(result.error);
  return fields;
}

}  // namespace

void write_csv_report(std::ostream& out, const TriagedRun& run, const ReportOptions& options) {
  out << kCsvHeader << (options.gate != nullptr ? ",standing,expected,issue\n" : "\n");
  const auto causes = causes_by_case(run.causes, run.cases.size());
  for (std::size_t i = 0; i < run.cases.size(); ++i) {
    std::vector<std::string> fields = csv_fields(run.cases[i], causes[i]);
    if (options.gate != nullptr) {
      const SortedCase& sorted = options.gate->cases[i];
      fields.insert(fields.end(), {name_of(sorted.standing), sorted.expected, sorted.issue});
    }
    for (std::string& field : fields) field = csv_cell(field);
    out << fmt::format("{}\n", fmt::join(fields, ","));
  }
}

}  // namespace assay
