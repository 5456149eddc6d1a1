#include "app/triage/causes.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "app/formats/statuses.h"
#include "app/text/strings.h"
#include "app/triage/condition.h"
#include "app/triage/crashes.h"
#include "app/triage/culprits.h"
#include "core/explain/explain.h"
#include "core/fuzz/program.h"
#include "core/results/json.h"
#include "core/user_error.h"

namespace assay {
namespace {

// Each cause without calls to go by costs a pass over the cases, so only the largest get a condition.
constexpr std::size_t kMostConditions = 200;

// By identity: the text that says what is at fault. Ids are made from it, so its form must never change.
using CausesByIdentity = std::map<std::string, Cause>;

std::string stage_identity(const Finding& finding) {
  return fmt::format("{} {} {} {}", name_of(finding.grade), name_of(finding.side), name_of(finding.stage),
                     finding.pass);
}

// Unrelated faults end in the same few ops, and a wrong rewrite shows in whichever op comes next. A generated
// program has been reduced, so what is left of it says more. Empty where the culprit says enough.
std::string reduced_program_of(const Finding& finding, const CaseKey& key) {
  const bool is_in_one_op =
      finding.stage == Stage::kOp ||
      (finding.stage == Stage::kKernel && !finding.ops.empty() && !fuzz::is_commonplace(finding.ops.front()));
  return key.suite != kFuzzSuite || is_in_one_op || finding.variation.empty()
             ? ""
             : " in a program of " + finding.variation;
}

std::string finding_identity(const Finding& finding, const CaseKey& key) {
  const std::string program = reduced_program_of(finding, key);
  return stage_identity(finding) + " " +
         (!program.empty() || finding.ops.empty() ? program : finding.ops.front());
}

void settle_culprits(std::span<CaseResult> results, const CallIndex& index) {
  std::map<std::string, std::vector<FindingInCase>> by_stage;
  for (CaseResult& result : results) {
    for (Finding& finding : result.findings)
      by_stage[stage_identity(finding)].push_back({&finding, &result.key});
  }
  for (const auto& entry : by_stage) agree_on_culprits(entry.second, index);
}

void group_findings(std::span<const CaseResult> results, CausesByIdentity& causes) {
  // The best example has evidence to reproduce it from, and then the highest score.
  std::map<const Cause*, std::pair<bool, double>> best;
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (const Finding& finding : results[i].findings) {
      Cause& cause = causes[finding_identity(finding, results[i].key)];
      const std::pair merit(!finding.evidence.empty(), finding.score);
      if (cause.cases.empty()) {
        cause.grade = finding.grade == Grade::kWrong ? CauseGrade::kWrong : CauseGrade::kImprecise;
        cause.claim = fmt::format("{} is {}{}", culprit_label(finding), name_of(finding.grade),
                                  reduced_program_of(finding, results[i].key));
        cause.side = finding.side;
        cause.stage = finding.stage;
        cause.op = finding.ops.empty() ? "" : finding.ops.front();
      }
      if (cause.cases.empty() || merit > best[&cause]) {
        best[&cause] = merit;
        cause.example = i;
      }
      if (cause.cases.empty() || cause.cases.back() != i) cause.cases.push_back(i);
    }
  }
}

// An op that no check can judge is one cause, however many checks met it.
std::string unchecked_identity(const Unchecked& unchecked) {
  return fmt::format("unchecked {} {}", name_of(unchecked.reason), unchecked.what);
}

// A case that crashed has the crash as its cause. The first release passed some cases with unchecked parts.
std::span<Unchecked> unchecked_with_causes(CaseResult& result) {
  const bool finished = result.status == status::kInconclusive || result.status == status::kFailAccuracy;
  return finished ? std::span(result.unchecked) : std::span<Unchecked>();
}

void group_unchecked(std::span<CaseResult> results, CausesByIdentity& causes) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (const Unchecked& unchecked : unchecked_with_causes(results[i])) {
      Cause& cause = causes[unchecked_identity(unchecked)];
      if (cause.cases.empty()) {
        cause.grade = CauseGrade::kUnchecked;
        cause.claim = headline(unchecked);
        cause.support = unchecked.why;
        cause.example = i;
      }
      if (cause.cases.empty() || cause.cases.back() != i) cause.cases.push_back(i);
    }
  }
}

std::string failure_claim(const CaseResult& result) {
  if (!result.error.empty()) return fmt::format("{} ({})", result.status, error_gist(result.error));
  if (result.status == status::kInconclusive) return result.status + " (too little could be judged)";
  return result.status + (result.status == status::kFailAccuracy ? " (not traced to an op)" : "");
}

bool ended_in_error(const CaseResult& result) {
  for (const char* crash : {status::kFailToRun, status::kEagerFailToRun, status::kModelFailToLoad,
                            status::kOutOfMemory, status::kTimeout, status::kInfraError}) {
    if (is_same_failure(result.status, crash)) return true;
  }
  return !result.error.empty() && result.status != status::kFailAccuracy &&
         result.status != status::kInconclusive;
}

void group_other_failures(std::span<const CaseResult> results, CausesByIdentity& causes) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    const CaseResult& result = results[i];
    const bool located =
        (result.status == status::kFailAccuracy && has_finding(result, Grade::kWrong)) ||
        (result.status == status::kInconclusive && !result.unchecked.empty() && result.error.empty());
    // One sample's crash is a cause beside the wrong results of the others.
    const bool sample_failed = result.key.suite == kOpsSuite && !result.error.empty();
    if ((located && !sample_failed) || !has_failed(result)) continue;
    Cause& cause = causes[result.status + "\n" + (result.error.empty() ? "" : normalised_error(result))];
    if (cause.cases.empty()) {
      cause.grade = sample_failed || ended_in_error(result) ? CauseGrade::kError : CauseGrade::kUnlocated;
      cause.claim =
          located ? fmt::format("a sample fails ({})", error_gist(result.error)) : failure_claim(result);
      cause.is_in_a_program = sample_failed || (result.status == status::kFailToRun && !result.log.empty());
      cause.example = i;
    }
    cause.cases.push_back(i);
  }
}

// The rare ids that would be the same are told apart by more digits.
void assign_ids(CausesByIdentity& causes) {
  std::map<std::string, int> uses;
  for (auto& [identity, cause] : causes) {
    cause.id = fmt::format("C{:012}", XXH64(identity.data(), identity.size(), 0) % 1'000'000'000'000);
    ++uses[cause.id.substr(0, kCauseIdLength)];
  }
  for (auto& [identity, cause] : causes) {
    if (uses[cause.id.substr(0, kCauseIdLength)] == 1) cause.id.resize(kCauseIdLength);
  }
}

Condition condition_of(const Cause& cause, std::span<const CaseResult> results, const CallIndex& index) {
  std::vector<Call> bad;
  std::vector<Call> sound;
  if (cause.has_findings() && (cause.stage == Stage::kOp || cause.stage == Stage::kKernel)) {
    const std::string_view check = cause.stage == Stage::kOp ? "ops" : "kernels";
    const Outcome outcome = cause.grade == CauseGrade::kWrong ? Outcome::kWrong : Outcome::kImprecise;
    for (Call& call : index(cause.op)) {
      if (call.check != check || (call.outcome != outcome && call.outcome != Outcome::kSound)) continue;
      (call.outcome == outcome ? bad : sound).push_back(std::move(call));
    }
  }
  return bad.empty() ? separate_cases(results, cause.cases) : separate_calls(bad, sound);
}

}  // namespace

std::string name_of(CauseGrade grade) {
  constexpr std::array kNames{"wrong", "error", "unlocated", "unchecked", "imprecise"};
  return kNames.at(static_cast<std::size_t>(grade));
}

bool has_failed(const CaseResult& result) {
  return is_failing(result.status) && result.status != status::kNotRun;
}

std::vector<Cause> find_causes(std::span<CaseResult> results, const CallIndex& index) {
  settle_culprits(results, index);
  CausesByIdentity by_identity;
  group_findings(results, by_identity);
  group_unchecked(results, by_identity);
  group_other_failures(results, by_identity);
  assign_ids(by_identity);
  for (CaseResult& result : results) {
    for (Finding& finding : result.findings)
      finding.cause = by_identity.at(finding_identity(finding, result.key)).id;
    for (Unchecked& unchecked : unchecked_with_causes(result)) {
      Cause& cause = by_identity.at(unchecked_identity(unchecked));
      unchecked.cause = cause.id;
      if (cause.advice.empty()) cause.advice = advice_on(unchecked);
    }
  }

  std::vector<Cause> causes;
  causes.reserve(by_identity.size());
  for (auto& entry : by_identity) causes.push_back(std::move(entry.second));
  std::ranges::stable_sort(
      causes, {}, [](const Cause& cause) { return std::tuple(cause.grade, -std::ssize(cause.cases)); });
  for (std::size_t i = 0; i < causes.size(); ++i) {
    Cause& cause = causes[i];
    if (cause.has_findings() || (i < kMostConditions && cause.grade != CauseGrade::kUnchecked)) {
      Condition condition = condition_of(cause, results, index);
      cause.condition = std::move(condition.words);
      cause.support = std::move(condition.support);
    }
    if (!cause.condition.empty()) cause.claim += " " + cause.condition;
    cause.title = fmt::format("{}: {} of {}", cause.claim, count_label(std::ssize(cause.cases)),
                              counted(std::ssize(results), "case"));
  }
  return causes;
}

std::vector<std::vector<const Cause*>> causes_by_case(std::span<const Cause> causes, std::size_t case_count) {
  std::vector<std::vector<const Cause*>> by_case(case_count);
  for (const Cause& cause : causes) {
    for (const std::size_t index : cause.cases) by_case.at(index).push_back(&cause);
  }
  return by_case;
}

const Cause& cause_named(std::span<const Cause> causes, std::string_view id) {
  constexpr std::size_t kMostListed = 7;
  const std::string wanted = lowercase(trimmed(id));
  const Cause* match = nullptr;
  std::vector<std::string> matching;
  std::vector<std::string> all;
  for (const Cause& cause : causes) {
    all.push_back(cause.id);
    if (wanted.empty() || !lowercase(cause.id).starts_with(wanted)) continue;
    matching.push_back(cause.id);
    match = &cause;
  }
  if (match == nullptr) {
    throw UserError(fmt::format("there is no cause '{}': this run has {}", excerpt(id),
                                all.empty() ? "no causes" : first_few(all, kMostListed)));
  }
  if (matching.size() > 1) {
    throw UserError(
        fmt::format("the cause '{}' could be {}", excerpt(id), first_few(matching, kMostListed, "or")));
  }
  return *match;
}

const Finding* finding_of(const CaseResult& result, const Cause& cause) {
  const auto found = std::ranges::find(result.findings, cause.id, &Finding::cause);
  return found == result.findings.end() ? nullptr : &*found;
}

}  // namespace assay
