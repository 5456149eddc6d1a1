#include "app/bisect/bisection.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/bisect/confidence.h"
#include "app/bisect/workspace.h"
#include "app/run/identity.h"
#include "app/text/arguments.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::bisect {
namespace {

// The bisection cannot go on, and there is nothing in it worth resuming.
class WrongEnd : public UserError {
 public:
  using UserError::UserError;
};

std::string outcome_of(const Mark& mark) {
  if (mark.verdict == Verdict::kSkipped) return "skipped: " + mark.why;
  const std::string runs = counted(mark.failures + mark.passes, "test");
  return mark.verdict == Verdict::kBad ? fmt::format("bad: failed {} of {}", mark.failures, runs)
                                       : "good: passed " + runs;
}

class Bisection {
 public:
  Bisection(History& history, Workspace& space, const Options& options, std::ostream& out)
      : history_(history),
        space_(space),
        journal_(space.journal()),
        marks_(journal_.marks),
        options_(options),
        out_(out) {}

  // Gives the closing lines.
  std::string run() {
    if (const std::string edited = run::first_edited(journal_.sources); !edited.empty()) {
      say(edited + " has changed, so the tests so far are discarded");
      journal_ = {.identity = journal_.identity};
    }
    if (marks_.empty()) {
      say("Working in " + space_.folder().string());
    } else {
      say(fmt::format("Resuming in {}, after {}", space_.folder().string(),
                      counted(std::ssize(marks_), history_.noun())));
      say(fmt::format("Following {}: {}", journal_.quarry.id, journal_.quarry.claim));
    }
    while (marks_.size() < 2) {
      if (marks_.empty()) check_bad_end();
      check_good_end();
    }
    do {
      while (const auto point = history_.next(marks_, space_.checkout())) {
        say(fmt::format("Testing {}, with {} left", history_.label(*point),
                        counted(std::ssize(history_.suspects(marks_)), history_.noun())));
        record(examine({.point = *point}));
      }
    } while (!last_good_holds());
    return conclusion();
  }

 private:
  void say(const std::string& line) const { out_ << printable_line(line) << std::endl; }

  void record(const Mark& mark) {
    say("  " + outcome_of(mark));
    marks_.push_back(mark);
    space_.save();
  }

  // Tests until one failure, or until the passes in `mark` are enough.
  Mark examine(Mark mark) {
    mark.why = space_.build(mark.point);
    mark.verdict = mark.why.empty() ? Verdict::kGood : Verdict::kSkipped;
    const int needed = passes_needed(rate_among(marks_));
    while (mark.verdict == Verdict::kGood && mark.passes < needed) {
      const TestResult result = space_.tester().test(journal_.quarry);
      mark.verdict = result.verdict;
      mark.why = result.why;
      mark.passes += static_cast<int>(result.verdict == Verdict::kGood);
      mark.failures += static_cast<int>(result.verdict == Verdict::kBad);
    }
    return mark;
  }

  [[nodiscard]] const Cause* choose_cause(const TriagedRun& run) const {
    const auto found = std::ranges::find_if(run.causes, [this](const Cause& cause) {
      if (!options_.cause.empty()) return lowercase(cause.id).starts_with(lowercase(options_.cause));
      return cause.grade != CauseGrade::kImprecise && !journal_.causes_at_good_end.contains(cause.id);
    });
    if (found == run.causes.end()) return nullptr;
    return options_.cause.empty() ? &*found : &cause_named(run.causes, options_.cause);
  }

  void follow(const TriagedRun& run, const Cause& cause) {
    Quarry& quarry = journal_.quarry;
    quarry = {cause.id, cause.claim, {}, cause.has_findings() && cause.stage == Stage::kProgram, ""};
    for (const std::size_t i : cause.cases) quarry.cases.push_back(run.cases[i].key);
    space_.watch(run::sources_of(run.store.info()));
    say(fmt::format("Following {}: {}", cause.id, cause.claim));
    for (const Cause& other : run.causes) {
      if (&other != &cause) say(fmt::format("  Ignoring {}: {}", other.id, other.claim));
    }
    if (!journal_.unreducible.contains(cause.id))
      quarry.python = space_.tester().make_reproducer(run, cause, out_);
  }

  // Runs until a cause shows that can be followed. Gives the number of runs that came before it.
  int find_quarry() {
    std::set<std::string> ids;
    for (int attempt = 0; attempt < options_.attempts; ++attempt) {
      const WholeRun whole = space_.tester().run_whole();
      if (!whole.run) throw UserError("the bad end cannot be tested: " + whole.refusal);
      for (const Cause& cause : whole.run->causes) ids.insert(cause.id);
      if (const Cause* cause = choose_cause(*whole.run)) {
        follow(*whole.run, *cause);
        return attempt;
      }
    }
    if (journal_.causes_at_good_end.contains(journal_.quarry.id)) fail_good_end();
    const std::vector<std::string> seen(ids.begin(), ids.end());
    throw WrongEnd(fmt::format("the bad end is not bad: it showed no {} in {}{}",
                               options_.cause.empty() ? "failure" : "cause " + excerpt(options_.cause),
                               counted(options_.attempts, "run"),
                               seen.empty() ? "" : ", only " + in_words(seen)));
  }

  void check_bad_end() {
    const std::string point = history_.bad_end();
    say("Checking the bad end, " + history_.label(point));
    if (const std::string why = space_.build(point); !why.empty())
      throw UserError("the bad end cannot be tested: " + why);
    space_.settle_paths();
    const int missed = find_quarry();
    FailureRate rate{.failures = 1, .passes = journal_.quarry.python.empty() ? missed : 0};
    for (int undecided = 0; !is_measured(rate) && undecided < options_.attempts;) {
      const Verdict verdict = space_.tester().test(journal_.quarry).verdict;
      ++(verdict == Verdict::kBad ? rate.failures : verdict == Verdict::kGood ? rate.passes : undecided);
    }
    record({point, Verdict::kBad, rate.passes, rate.failures, ""});
  }

  // If it fails there too, this rules out the reproducer or the cause, and the bad end must be checked again.
  void check_good_end() {
    say("Checking the good end, " + history_.label(history_.good_end()));
    const Mark mark = examine({.point = history_.good_end()});
    if (mark.verdict == Verdict::kSkipped) throw UserError("the good end cannot be tested: " + mark.why);
    if (mark.verdict == Verdict::kGood) return record(mark);

    const Quarry& quarry = journal_.quarry;
    std::set<std::string>& old = journal_.causes_at_good_end;
    if (const WholeRun whole = space_.tester().run_whole(); whole.run) {
      for (const Cause& cause : whole.run->causes) old.insert(cause.id);
    }
    (quarry.python.empty() ? old : journal_.unreducible).insert(quarry.id);
    if (old.contains(quarry.id) && !options_.cause.empty()) fail_good_end();
    say(old.contains(quarry.id) ? "  It has this cause too, so another will be looked for"
                                : "  Only the reproducer fails here, so the whole run will be the test");
    marks_.clear();
    space_.save();
  }

  [[noreturn]] void fail_good_end() const {
    throw WrongEnd(fmt::format("the good end is not good: it has {} too ({})", journal_.quarry.id,
                               journal_.quarry.claim));
  }

  // The answer rests on the last good point, which later tests may have shown to need more passes.
  bool last_good_holds() {
    const auto last =
        std::ranges::find(marks_.rbegin(), marks_.rend(), Verdict::kGood, &Mark::verdict).base() - 1;
    if (last->passes >= passes_needed(rate_among(marks_))) return true;
    say("Testing " + history_.label(last->point) + " again, since the fault is flakier than it seemed");
    const Mark again = examine(*last);
    if (again.verdict == Verdict::kSkipped) return true;
    if (again.verdict == Verdict::kBad && again.point == history_.good_end()) fail_good_end();
    marks_.erase(last);
    record(again);
    return again.verdict == Verdict::kGood;
  }

  [[nodiscard]] std::string conclusion() const {
    const FailureRate rate = rate_among(marks_);
    std::string text = fmt::format("\n{}: {}\n", journal_.quarry.id, printable_line(journal_.quarry.claim));
    if (rate.passes > 0) {
      text += fmt::format("It is intermittent: {} of {} failed at bad {}s.\n", rate.failures,
                          counted(rate.failures + rate.passes, "test"), history_.noun());
    }
    std::vector<std::string> suspects = history_.suspects(marks_);
    for (std::string& suspect : suspects) suspect = history_.label(suspect);
    if (suspects.size() == 1)
      return fmt::format("{}The first bad {} is {}\n", text, history_.noun(), suspects.front());
    return fmt::format("{}Skipped {}s leave it open: the first bad one is {}\n", text, history_.noun(),
                       in_words(suspects, "or"));
  }

  History& history_;
  Workspace& space_;
  Journal& journal_;
  std::vector<Mark>& marks_;
  const Options& options_;
  std::ostream& out_;
};

}  // namespace

void bisect(History& history, const Options& options, std::ostream& out) {
  if (options.run_arguments.empty())
    throw UserError("give the arguments of `assay run` after --, as in: -- model.py --checks ops");
  if (!text::values_of(own_arguments(options.run_arguments), "--out").empty()) {
    throw UserError("the run's arguments cannot have --out: a bisection makes many runs");
  }
  Workspace space(history, options);
  try {
    const std::string conclusion = Bisection(history, space, options, out).run();
    space.finish();
    out << conclusion;
  } catch (const WrongEnd&) {
    space.finish();
    throw;
  } catch (const UserError&) {
    if (space.journal().marks.size() < 2) space.finish();
    throw;
  }
}

}  // namespace assay::bisect
