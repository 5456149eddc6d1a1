// One test of whatever is built now: does it have the cause that is followed?
#pragma once

#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "app/bisect/journal.h"
#include "app/triage/triaged_run.h"

namespace assay::bisect {

struct TestResult {
  Verdict verdict = Verdict::kSkipped;
  std::string why;  // it could not tell
};

struct WholeRun {
  std::optional<TriagedRun> run;
  std::string refusal;  // why `assay run` gave no result
};

// The run's arguments are those of `assay run`, or "exec" and those of `assay exec`. This gives the ones that
// are Assay's own, and not a command's.
std::vector<std::string> own_arguments(const std::vector<std::string>& run_arguments);

class Tester {
 public:
  // `inherited` stands in for variables of Assay's own environment.
  Tester(std::filesystem::path folder, std::vector<std::string> run_arguments, platform::Variables inherited);

  // The result lasts until the next call.
  [[nodiscard]] WholeRun run_whole() const;
  // The interpreter that runs the reproducer; empty if none could be made.
  std::string make_reproducer(const TriagedRun& run, const Cause& cause, std::ostream& progress) const;
  [[nodiscard]] TestResult test(const Quarry& quarry) const;

  // Removes what it has written.
  static void tidy(const std::filesystem::path& folder);

 private:
  [[nodiscard]] platform::Variables variables() const;

  std::filesystem::path folder_;
  std::vector<std::string> arguments_;
  platform::Variables inherited_;
};

// A run that could not have shown the cause, because something else went wrong first, decides nothing.
TestResult judge_run(const TriagedRun& run, const Quarry& quarry);

}  // namespace assay::bisect
