// Each case across many runs, to tell the flaky from the broken.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

#include "core/results/case.h"

namespace assay {

// In the order that they are shown.
enum class Trend { kFlaky, kNewlyFailing, kFailing, kFixed, kPassing, kNotRun };

// One case in one run.
struct Sighting {
  std::string status;                // empty when the run lacks the case
  std::vector<std::string> earlier;  // what an imported thread said before that
  bool raced = false;                // a fault showed in only some repeats on the same inputs
};

struct CaseHistory {
  CaseKey key;
  std::vector<Sighting> runs;
  Trend trend = Trend::kNotRun;
  std::string why;

  // One letter a run: P, F or -. An imported thread's earlier statuses come before its own, in lower case.
  [[nodiscard]] std::string marks() const;
};

struct History {
  std::vector<std::string> runs;
  std::vector<CaseHistory> cases;
};

// `runs` are folders, oldest first.
History history_of(const std::vector<std::filesystem::path>& runs);

// `format` is text, json or markdown. Text and Markdown leave out the cases that always passed, unless `all`
// is set.
void write_history(std::ostream& out, const History& history, const std::string& format, bool all);

}  // namespace assay
