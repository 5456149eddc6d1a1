#include "app/formats/statuses.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <unordered_map>

#include "app/text/strings.h"

namespace assay {
namespace {

constexpr std::array kKnownStatuses{
    status::kPass,         status::kPassDueToSkip,  status::kFailAccuracy,    status::kInconclusive,
    status::kFailToRun,    status::kEagerFailToRun, status::kModelFailToLoad, status::kOutOfMemory,
    status::kTimeout,      status::kInfraError,     status::kSkipped,         status::kNotRun,
    status::kFailedToLoad, "eager_1st_run_fail",    "eager_1st_run_OOM",      "eager_2nd_run_fail",
    "eager_2nd_run_OOM",   "eager_two_runs_differ", "eager_variation",        "not_bitwise_equivalent",
};

std::string status_lookup_form(std::string_view word) {
  std::string form = lowercase(word);
  std::ranges::replace(form, ' ', '_');
  return form;
}

}  // namespace

bool is_unasked_skip(const CaseResult& result) {
  return result.status == status::kSkipped && std::ranges::any_of(result.notes, [](const std::string& note) {
           return note == kNeedsCheckout || note == kNotInLibrary;
         });
}

bool is_passing(std::string_view status) {
  return status == status::kPass || status == status::kPassDueToSkip;
}

bool is_failing(std::string_view status) { return !is_passing(status) && status != status::kSkipped; }

bool lacks_verdict(std::string_view status) {
  return status == status::kInfraError || status == status::kInconclusive || status == status::kNotRun;
}

bool is_same_failure(std::string_view a, std::string_view b) {
  const auto both_among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, a) > 0 && std::ranges::count(names, b) > 0;
  };
  // Upstream files most loading errors under eager_fail_to_run, so these cannot be told apart across tools.
  return a == b || (a.ends_with("OOM") && b.ends_with("OOM")) ||
         both_among({status::kEagerFailToRun, status::kModelFailToLoad, status::kFailedToLoad,
                     "eager_1st_run_fail", "eager_2nd_run_fail"});
}

std::string known_status(std::string_view word) {
  static const auto spellings = [] {
    std::unordered_map<std::string, std::string> map{{"passed", status::kPass}};
    for (const char* name : kKnownStatuses) map.emplace(status_lookup_form(name), name);
    return map;
  }();
  std::string form = status_lookup_form(word);
  if (const auto found = spellings.find(form); found != spellings.end()) return found->second;
  const bool names_a_batch =
      form.starts_with("fail_batch_invariance_at_") || form.starts_with("fail_to_run_at_batch_");
  return names_a_batch && form.back() >= '0' && form.back() <= '9' ? form : "";
}

}  // namespace assay
