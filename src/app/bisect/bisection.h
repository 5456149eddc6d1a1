// Finds the first point of a history that has one cause.
#pragma once

#include <filesystem>
#include <ostream>
#include <string>
#include <vector>

#include "app/bisect/history.h"

namespace assay::bisect {

struct Options {
  std::vector<std::string> run_arguments;
  std::string cause;             // an id or its start; empty: the worst that is new at the bad end
  std::string build;             // the build or install command, which a resumed bisection must share
  std::filesystem::path folder;  // empty: one under the user's cache, the same for the same command
  int attempts = 12;             // runs at the bad end before it counts as not failing
  bool restart = false;
};

// Prints its progress, and last a line that names the guilty point. Throws UserError when the ends are not as
// claimed. After any other exception, the same call resumes.
void bisect(History& history, const Options& options, std::ostream& out);

}  // namespace assay::bisect
