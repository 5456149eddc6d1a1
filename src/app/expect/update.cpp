#include "app/expect/update.h"

#include <fmt/core.h>

#include <algorithm>

#include "app/expect/baseline_editor.h"
#include "app/expect/gate.h"
#include "app/formats/statuses.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay {
namespace {

bool needs_update(const SortedCase& each) {
  if (lacks_verdict(each.status) || each.status == status::kSkipped || each.known_issue) return false;
  return each.expected.empty() || each.standing == Standing::kRealFailure ||
         each.standing == Standing::kNewlyPassing;
}

// PyTorch's files have one status for all dtypes. Updating it for one dtype must not break another.
void check_cases_agree(const std::vector<BaselineEditor>& editors, const std::vector<CaseResult>& results,
                       std::span<const Cause> causes) {
  Expectations edited;
  for (const BaselineEditor& editor : editors) {
    std::ranges::move(parse_expectations(decode_text(editor.name(), editor.bytes())),
                      std::back_inserter(edited));
  }
  for (const SortedCase& each : sort_cases(results, edited, Roster::kPlanned, causes).cases) {
    if (needs_update(each) && !each.expected.empty()) {
      throw UserError(
          fmt::format("cannot update: {} shares its cell with a case that has another status; use a file "
                      "with a column for each dtype, or a run of one dtype",
                      case_label(each.key)));
    }
  }
}

}  // namespace

std::vector<std::string> update_expectations(const std::filesystem::path& path,
                                             const std::vector<CaseResult>& results,
                                             std::span<const Cause> causes, const std::string& backend) {
  std::vector<BaselineEditor> editors;
  Expectations expectations;
  if (std::filesystem::exists(path)) {
    expectations = read_expectations(path, backend);
    for (const auto& file : expectation_files(path, backend)) editors.emplace_back(read_text_file(file));
  } else {
    editors.emplace_back(decode_text(path.string(), "suite,name,dtype,mode,accuracy\n"));
  }

  std::vector<std::string> changes;
  for (const SortedCase& each : sort_cases(results, expectations, Roster::kPlanned, causes).cases) {
    if (!needs_update(each)) continue;
    auto editor =
        std::ranges::find_if(editors, [&](auto& file) { return file.change(each.key, each.status); });
    if (editor == editors.end()) {
      editor = std::ranges::find_if(editors, [&](auto& file) { return file.append(each.key, each.status); });
    }
    if (editor == editors.end()) {
      changes.push_back(
          fmt::format("not recorded, as no baseline has its scenario: {}", case_label(each.key)));
    } else {
      changes.push_back(fmt::format("{}: {}: {} -> {}", editor->name(), case_label(each.key),
                                    each.expected.empty() ? "new" : each.expected, each.status));
    }
  }
  check_cases_agree(editors, results, causes);
  for (const BaselineEditor& editor : editors) {
    if (editor.changed()) replace_file(editor.name(), editor.bytes());
  }
  return changes;
}

}  // namespace assay
