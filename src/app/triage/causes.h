// Groups the failures of a run by what is at fault.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/results/case_result.h"

namespace assay {

// In the order that reports list them.
enum class CauseGrade {
  kWrong,
  kError,      // cases that did not finish, with the same normalised error
  kUnlocated,  // failures with no finding and no error, such as imported ones, with the same status
  kUnchecked,  // one kind of thing that could not be judged, for one reason
  kImprecise,
};
std::string name_of(CauseGrade grade);

inline constexpr std::size_t kCauseIdLength = 7;

struct Cause {
  std::string id;  // "C" and six digits, made from what is at fault and nothing else in the run
  CauseGrade grade = CauseGrade::kWrong;
  // "eager native_batch_norm is wrong in bfloat16 when H*W is not a multiple of 4: 14 of 40 cases"
  std::string title;
  std::string claim;               // the title without its count
  std::string condition;           // the claim's "in bfloat16 when ..."; empty when none is supported
  std::string support;             // how well the run supports the condition, in a sentence or two
  std::string advice;              // on what is unchecked
  std::vector<std::size_t> cases;  // indices into the results, ascending
  std::size_t example = 0;         // the one of `cases` that shows the cause best

  bool is_in_a_program = false;  // an error of one sample or of the compiler, which a script can bring about

  // For a cause of findings.
  Side side = Side::kEager;
  Stage stage = Stage::kOp;
  std::string op;

  [[nodiscard]] bool has_findings() const {
    return grade == CauseGrade::kWrong || grade == CauseGrade::kImprecise;
  }
  [[nodiscard]] bool can_be_reproduced() const { return has_findings() || is_in_a_program; }
};

// False for passes (upstream's `pass_due_to_skip` too), `skipped` and `not_run`.
bool has_failed(const CaseResult& result);

// The distinct calls through an op in the whole run, as Store::calls_through gives them.
using CallIndex = std::function<std::vector<Call>(const std::string& op)>;

// The causes, worst first. Sets the `cause` of each finding and unchecked obligation, and moves a finding's
// cause's op to the front of its `ops`.
std::vector<Cause> find_causes(std::span<CaseResult> results, const CallIndex& index);

// For each of `case_count` cases, its causes, worst first.
std::vector<std::vector<const Cause*>> causes_by_case(std::span<const Cause> causes, std::size_t case_count);

// The cause with this id or unambiguous start of one, in any letter case. Throws UserError otherwise.
const Cause& cause_named(std::span<const Cause> causes, std::string_view id);

// The worst of the case's findings with this cause, or null.
const Finding* finding_of(const CaseResult& result, const Cause& cause);

}  // namespace assay
