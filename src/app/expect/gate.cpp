#include "app/expect/gate.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "app/expect/cause_pattern.h"
#include "app/formats/scenario.h"
#include "app/formats/statuses.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay {
namespace {

using ExpectationList = std::vector<const Expectation*>;

// Finds the expectations about a case without going through them all.
class ExpectationIndex {
 public:
  explicit ExpectationIndex(const Expectations& expectations) {
    for (const Expectation& each : expectations) by_model_[lowercase(each.key.model)].push_back(&each);
  }

  // The most specific first, and in file order among equals.
  [[nodiscard]] ExpectationList about(const CaseResult& result) const {
    const CaseKey& key = result.key;
    CaseKey as_it_ran = key;
    as_it_ran.dtype = shown_dtype(result);
    ExpectationList found;
    for (const std::string& model : {lowercase(key.model), std::string()}) {
      const auto bucket = by_model_.find(model);
      if (bucket == by_model_.end()) continue;
      std::ranges::copy_if(bucket->second, std::back_inserter(found), [&](const Expectation* each) {
        return covers_scenario(each->key, key) || covers_scenario(each->key, as_it_ran);
      });
    }
    std::ranges::stable_sort(found, {}, [](const Expectation* each) {
      const CaseKey& k = each->key;
      return std::ranges::count(
          std::array{k.suite.empty(), k.dtype.empty(), k.mode.empty(), k.device.empty()}, true);
    });
    return found;
  }

 private:
  std::map<std::string, ExpectationList> by_model_;
};

bool is_expected_status(const Expectation& expectation, const std::string& status) {
  return expectation.status == kAnyFailure || is_same_failure(expectation.status, status);
}

// The expectation that names the case's worst cause, provided that every other cause is named too.
const Expectation* excuse_by_cause(const ExpectationList& expectations,
                                   const std::vector<const Cause*>& causes) {
  const Expectation* excuse = nullptr;
  for (const Cause* cause : causes) {
    if (cause->grade == CauseGrade::kImprecise) continue;
    const auto naming = std::ranges::find_if(expectations, [&](const Expectation* each) {
      const auto pattern = each->cause.empty() ? std::nullopt : CausePattern::parse(each->cause);
      return pattern && pattern->matches(*cause);
    });
    if (naming == expectations.end()) return nullptr;
    if (excuse == nullptr) excuse = *naming;
  }
  return excuse;
}

SortedCase sort_case(const CaseResult& result, const ExpectationList& expectations,
                     const std::vector<const Cause*>& causes, bool has_baseline) {
  const auto first = [&](const auto& wanted) -> const Expectation* {
    const auto found =
        std::ranges::find_if(expectations, [&](const Expectation* each) { return wanted(*each); });
    return found == expectations.end() ? nullptr : *found;
  };
  const auto sorted = [&](Standing standing, const Expectation* by) {
    if (by == nullptr) return SortedCase{result.key, result.status, standing};
    return SortedCase{result.key, result.status,  standing, by->cause.empty() ? by->status : by->cause,
                      by->issue,  by->known_issue};
  };
  const std::string& status = result.status;
  const Expectation* baseline = first([](const Expectation& each) { return !each.known_issue; });

  if (baseline != nullptr && (result.key.dtype == kUnknown || result.key.mode == kUnknown)) {
    if (const Expectation* other = first(
            [&](const Expectation& each) { return !each.known_issue && each.status != baseline->status; })) {
      throw UserError(
          fmt::format("{}: what is expected of {} depends on its dtype or mode, which the run does not "
                      "state; import it with --dtype and --mode",
                      other->place, excerpt(result.key.model)));
    }
  }

  if (status == status::kSkipped) {
    const Expectation* expected_not_to_load = first([&](const Expectation& each) {
      return each.cause.empty() && (each.known_issue || &each == baseline) &&
             (each.status == status::kSkipped || is_same_failure(each.status, status::kModelFailToLoad));
    });
    const bool is_accepted = !is_unasked_skip(result) || expected_not_to_load != nullptr;
    return sorted(is_accepted ? Standing::kSkipped : Standing::kNotRun, baseline);
  }
  if (status == status::kNotRun) return sorted(Standing::kNotRun, baseline);
  if (lacks_verdict(status)) {
    // A status would excuse whatever is unchecked tomorrow too, so each kind must be accepted by its cause.
    const bool is_acceptable = status == status::kInconclusive && result.error.empty();
    const Expectation* accepting = is_acceptable ? excuse_by_cause(expectations, causes) : nullptr;
    return accepting != nullptr ? sorted(Standing::kExpectedFailure, accepting)
                                : sorted(Standing::kRealFailure, baseline);
  }
  if (is_passing(status)) {
    const Expectation* failure = first([&](const Expectation& each) {
      const bool names_this_case = each.cause.empty() && !each.key.model.empty();
      return names_this_case && is_failing(each.status) && (each.known_issue || &each == baseline);
    });
    if (failure != nullptr) return sorted(Standing::kNewlyPassing, failure);
    return sorted(baseline == nullptr && has_baseline ? Standing::kNew : Standing::kPassed, baseline);
  }
  const Expectation* excuse = excuse_by_cause(expectations, causes);
  if (excuse == nullptr) {
    excuse = first([&](const Expectation& each) {
      return each.cause.empty() && (each.known_issue || &each == baseline) &&
             is_expected_status(each, status);
    });
  }
  return excuse != nullptr ? sorted(Standing::kExpectedFailure, excuse)
                           : sorted(Standing::kRealFailure, baseline);
}

// The baseline's models that have no row in a scenario that the run does have.
void add_missing_cases(Gate& gate, const Expectations& expectations) {
  std::set<CaseKey> scenarios;
  std::set<CaseKey> present;  // with and without their suite
  for (const SortedCase& each : gate.cases) {
    CaseKey key = each.key;
    key.model.clear();
    scenarios.insert(key);
    key.model = lowercase(each.key.model);
    present.insert(key);
    key.suite.clear();
    present.insert(key);
  }
  for (const Expectation& expectation : expectations) {
    if (expectation.known_issue || expectation.status == status::kSkipped) continue;
    for (CaseKey key : scenarios) {
      if (!covers_scenario(expectation.key, key)) continue;
      key.model = expectation.key.model;
      CaseKey sought = key;
      sought.model = lowercase(key.model);
      if (expectation.key.suite.empty()) sought.suite.clear();
      if (present.insert(sought).second) {
        gate.cases.push_back(
            {key, status::kNotRun, Standing::kNotRun, expectation.status, expectation.issue});
      }
    }
  }
}

}  // namespace

bool covers_scenario(const CaseKey& expected, const CaseKey& key) {
  const auto agree = [](const std::string& wanted, const std::string& got) {
    return wanted.empty() || wanted == got || got == kUnknown;
  };
  // A file model is expected under whichever suite's script ran it, and an import may lack any field.
  return (agree(expected.suite, key.suite) || key.suite == "file") && agree(expected.dtype, key.dtype) &&
         agree(expected.mode, key.mode) && agree(expected.device, key.device);
}

std::string name_of(Standing standing) {
  constexpr std::array kNames{"passed", "real_failure", "expected_failure", "newly_passing",
                              "new",    "not_run",      "skipped"};
  return kNames.at(static_cast<std::size_t>(standing));
}

std::size_t Gate::count(Standing standing) const {
  return static_cast<std::size_t>(std::ranges::count(cases, standing, &SortedCase::standing));
}

bool Gate::passes() const { return count(Standing::kRealFailure) == 0 && count(Standing::kNotRun) == 0; }

Gate sort_cases(const TriagedRun& run, const Expectations& expectations) {
  const Roster roster = run.store.info().command == "import" ? Roster::kExpected : Roster::kPlanned;
  return sort_cases(run.cases, expectations, roster, run.causes);
}

Gate sort_cases(const std::vector<CaseResult>& results, const Expectations& expectations, Roster roster,
                std::span<const Cause> causes) {
  const auto causes_of = causes_by_case(causes, results.size());
  const ExpectationIndex index(expectations);
  const bool has_baseline = !std::ranges::all_of(expectations, &Expectation::known_issue);

  Gate gate;
  gate.cases.reserve(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    gate.cases.push_back(sort_case(results[i], index.about(results[i]), causes_of[i], has_baseline));
  }
  if (roster == Roster::kExpected) add_missing_cases(gate, expectations);
  return gate;
}

}  // namespace assay
