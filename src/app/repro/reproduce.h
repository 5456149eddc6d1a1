// From a cause to a script that has been seen to fail.
#pragma once

#include <filesystem>
#include <ostream>
#include <string>

#include "app/platform/command.h"
#include "app/triage/triaged_run.h"

namespace assay::repro {

struct Options {
  std::filesystem::path out;
  std::string python;               // empty: the run's
  platform::Variables variables;    // written into the script
  platform::Variables ambient;      // set for the search and the script, but written nowhere
  int tries = 24;                   // compilations to spend on cutting
  double timeout_seconds = 600;     // for the search; the smallest failure by then is verified
  bool outlasts_interrupt = false;  // Ctrl-C ends the search as the timeout does
  bool verbose = false;
};

struct Reproducer {
  std::filesystem::path script;
  std::filesystem::path python;
  std::string summary;  // "1 op on float32[2, 3]"
  std::string symptom;  // what the script printed
};

// Throws UserError, and leaves `options.out` as it was, when no reproducer can be verified.
Reproducer reproduce(const TriagedRun& run, const Cause& cause, const Options& options,
                     std::ostream& progress);

enum class Showing { kWrong, kRight, kCrashed };
struct ScriptRun {
  Showing showing = Showing::kCrashed;
  std::string line;  // the symptom, or the last line of a crash
};
ScriptRun run_script(const platform::Command& command);

}  // namespace assay::repro
