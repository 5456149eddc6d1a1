#include "app/diff/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "app/diff/line_up.h"
#include "app/formats/scenario.h"
#include "app/formats/statuses.h"
#include "core/explain/explain.h"
#include "core/results/json.h"

namespace assay {
namespace {

// Sound scores lie around 1 and wander by a factor of about 2. Ratios of tiny scores mean nothing.
constexpr double kSharpMove = 3;
constexpr double kLeastMeaningfulScore = 1.0 / kSharpMove;

double size_of_move(double before, double after) {
  return std::max(before, after) / std::max(std::min(before, after), kLeastMeaningfulScore);
}

int order_of_ops(const OpPeak& a, const OpPeak& b) {
  const int by_check = a.check.compare(b.check);
  return by_check != 0 ? by_check : a.op.compare(b.op);
}

// An imported failure names no cause, so the first one found for it is not a further one.
bool has_further_cause(const CaseResult& before, const CaseResult& after) {
  return has_finding(before, Grade::kWrong) &&
         std::ranges::any_of(after.findings, [&](const Finding& finding) {
           return finding.grade == Grade::kWrong &&
                  std::ranges::count(before.findings, finding.cause, &Finding::cause) == 0;
         });
}

std::string check_that_finds(Stage stage) {
  if (stage == Stage::kOp) return "ops";
  if (stage == Stage::kKernel) return "kernels";
  return stage == Stage::kProgram ? "program" : "rewrites";
}

// The checks that a case had in the old run and lacks in the new one.
std::set<std::string> checks_left_out(const CaseChange& each, const Store& old_store,
                                      const Store& new_store) {
  const std::vector<std::string> before = old_store.settings(each.before->key).checks;
  std::set<std::string> checks(before.begin(), before.end());
  for (const std::string& check : new_store.settings(each.after->key).checks) checks.erase(check);
  return checks;
}

// A failure with no finding, such as a crash or an imported one, may have come from any check.
bool was_rechecked(const CaseResult& before, const std::set<std::string>& left_out) {
  if (before.status != status::kFailAccuracy || !has_finding(before, Grade::kWrong)) return left_out.empty();
  return std::ranges::none_of(before.findings, [&](const Finding& finding) {
    return finding.grade == Grade::kWrong && left_out.contains(check_that_finds(finding.stage));
  });
}

Change change_between(const CaseResult* before, const CaseResult* after) {
  if (after == nullptr) return before->status == status::kSkipped ? Change::kUnchanged : Change::kMissing;
  const std::string was = before != nullptr ? before->status : "";
  const std::string& now = after->status;
  if (now == status::kSkipped) {
    if (was == now) return Change::kUnchanged;
    return before != nullptr && is_unasked_skip(*after) ? Change::kMissing : Change::kSkipped;
  }
  if (now == status::kNotRun) return was == now ? Change::kStillFailing : Change::kMissing;
  const bool was_judged = before != nullptr && was != status::kNotRun && was != status::kSkipped;
  if (is_passing(now)) {
    if (!was_judged) return Change::kNewPassing;
    if (is_passing(was)) return Change::kUnchanged;
    // Putting a failing model on a skip list fixes nothing.
    return now == status::kPassDueToSkip ? Change::kSkipped : Change::kFixed;
  }
  if (!was_judged || is_passing(was)) return Change::kNewlyFailing;
  const bool is_same = is_same_failure(was, now) && !has_further_cause(*before, *after);
  return is_same ? Change::kStillFailing : Change::kFailingDifferently;
}

std::vector<CaseChange> changed_cases(const TriagedRun& old_run, const TriagedRun& new_run) {
  std::vector<CaseKey> rows;
  line_up(rows, old_run.cases);
  const std::vector<std::size_t> positions = line_up(rows, new_run.cases);
  std::vector<CaseChange> changes(rows.size());
  for (std::size_t i = 0; i < old_run.cases.size(); ++i) changes[i].before = &old_run.cases[i];
  for (std::size_t i = 0; i < positions.size(); ++i) changes[positions[i]].after = &new_run.cases[i];
  for (CaseChange& each : changes) {
    each.change = change_between(each.before, each.after);
    if (each.change == Change::kFixed &&
        !was_rechecked(*each.before, checks_left_out(each, old_run.store, new_run.store))) {
      each.change = Change::kNotRechecked;
    }
  }
  return changes;
}

void compare_causes(RunDiff& diff, const TriagedRun& old_run, const TriagedRun& new_run) {
  const auto only_in = [](const TriagedRun& run, const TriagedRun& other) {
    std::set<std::string> ids;
    for (const Cause& cause : other.causes) ids.insert(cause.id);
    std::vector<const Cause*> causes;
    for (const Cause& cause : run.causes) {
      if (cause.grade != CauseGrade::kUnlocated && !ids.contains(cause.id)) causes.push_back(&cause);
    }
    return causes;
  };
  diff.new_causes = only_in(new_run, old_run);
  for (const Cause* cause : only_in(old_run, new_run)) {
    const bool was_looked_for = std::ranges::any_of(cause->cases, [&](std::size_t index) {
      const CaseResult* after = diff.cases[index].after;
      const bool finished =
          after != nullptr && (after->status == status::kPass || after->status == status::kFailAccuracy);
      if (!finished) return false;
      const auto left_out = checks_left_out(diff.cases[index], old_run.store, new_run.store);
      if (!cause->has_findings()) return left_out.empty();
      return new_run.store.info().command != "import" && !left_out.contains(check_that_finds(cause->stage));
    });
    (was_looked_for ? diff.gone_causes : diff.unchecked_causes).push_back(cause);
  }
}

std::vector<MovedScore> moved_scores(const std::vector<CaseChange>& cases, const Store& old_store,
                                     const Store& new_store) {
  std::map<std::pair<std::string, std::string>, MovedScore> by_op;

  for (const CaseChange& each : cases) {
    if (each.before == nullptr || each.after == nullptr || each.before->coverage.empty() ||
        each.after->coverage.empty())
      continue;
    const std::vector<OpPeak> old_peaks = old_store.op_peaks(each.before->key);
    auto old_peak = old_peaks.begin();
    for (const OpPeak& peak : new_store.op_peaks(each.after->key)) {
      // Both lists are sorted, and nearly always hold the same ops.
      while (old_peak != old_peaks.end() && order_of_ops(*old_peak, peak) < 0) ++old_peak;
      if (old_peak == old_peaks.end() || order_of_ops(*old_peak, peak) != 0) continue;
      const double before = old_peak++->score;
      const double size = size_of_move(before, peak.score);
      if (size < kSharpMove) continue;
      MovedScore& moved = by_op[{peak.check, peak.op}];
      if (moved.cases == 0 || size > size_of_move(moved.before, moved.after)) {
        moved = {peak.check, peak.op, before, peak.score, each.after, moved.cases};
      }
      ++moved.cases;
    }
  }
  std::vector<MovedScore> moves;
  moves.reserve(by_op.size());
  for (auto& each : by_op) moves.push_back(std::move(each.second));
  std::ranges::stable_sort(moves, std::greater{},
                           [](const MovedScore& m) { return size_of_move(m.before, m.after); });
  return moves;
}

std::map<std::string, std::string> facts_of(const TriagedRun& run) {
  const RunInfo& info = run.store.info();
  std::map<std::string, std::string> facts = info.environment;
  std::set<std::string> devices;
  for (const CaseResult& each : run.cases) devices.insert(each.key.device);
  devices.erase(kUnknown);
  if (!devices.empty()) facts["devices run on"] = fmt::format("{}", fmt::join(devices, ", "));
  if (info.command == "import") return facts;
  const Json settings = info.settings;
  for (const auto& setting : settings.items()) {
    const Json& value = setting.value();
    facts["setting " + setting.key()] = value.is_string() ? value.get<std::string>() : json_text(value);
  }
  return facts;
}

std::vector<ChangedFact> changed_facts(const TriagedRun& old_run, const TriagedRun& new_run) {
  // An import knows only what someone pasted, so a fact that it lacks has not changed.
  const bool old_is_partial = old_run.store.info().command == "import";
  const bool new_is_partial = new_run.store.info().command == "import";
  std::map<std::string, ChangedFact> both;
  for (const auto& [name, value] : facts_of(old_run)) both[name].before = value;
  for (const auto& [name, value] : facts_of(new_run)) both[name].after = value;
  std::vector<ChangedFact> changes;
  for (const auto& [name, fact] : both) {
    const bool is_unrecorded =
        (old_is_partial || new_is_partial) && (fact.before.empty() || fact.after.empty());
    if (fact.before != fact.after && !is_unrecorded) changes.push_back({name, fact.before, fact.after});
  }
  return changes;
}

}  // namespace

std::size_t RunDiff::count(Change change) const {
  return static_cast<std::size_t>(std::ranges::count(cases, change, &CaseChange::change));
}

bool RunDiff::regressed() const {
  return count(Change::kNewlyFailing) + count(Change::kFailingDifferently) + count(Change::kMissing) > 0;
}

RunDiff diff_runs(const TriagedRun& old_run, const TriagedRun& new_run) {
  RunDiff diff{old_run.store.folder().string(), new_run.store.folder().string()};
  old_run.store.snapshot([&] {
    new_run.store.snapshot([&] {
      diff.cases = changed_cases(old_run, new_run);
      compare_causes(diff, old_run, new_run);
      diff.moved_scores = moved_scores(diff.cases, old_run.store, new_run.store);
    });
  });
  diff.environment = changed_facts(old_run, new_run);
  return diff;
}

}  // namespace assay
