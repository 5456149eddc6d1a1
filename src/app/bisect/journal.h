// All that a bisection has learnt, kept on disk so that it can resume.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "app/bisect/history.h"
#include "app/run/fingerprint.h"
#include "core/results/case.h"

namespace assay::bisect {

// The cause that is followed.
struct Quarry {
  std::string id;
  std::string claim;
  std::vector<CaseKey> cases;  // that showed it at the bad end
  bool is_maskable = false;    // any other wrong result in a case hides it
  std::string python;          // that runs its reproducer; empty when the whole run is the test
};

struct Journal {
  static constexpr const char* kFileName = "bisect.json";

  std::string identity;  // a digest of the command
  bool finished = false;
  Quarry quarry;
  std::set<std::string> causes_at_good_end;
  std::set<std::string> unreducible;  // causes whose reproducer fails at the good end
  std::set<std::string> built_paths;  // see CheckoutPaths
  run::Sources sources;               // the user's files that the bad end read, and that no build has changed
  std::vector<Mark> marks;            // the bad end, the good end, and the rest in the order of testing
};

// An empty journal if the folder has none.
Journal read_journal(const std::filesystem::path& folder);
void write_journal(const std::filesystem::path& folder, const Journal& journal);

}  // namespace assay::bisect
