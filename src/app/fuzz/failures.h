// What becomes of a program that fails: it is kept as Python, and reduced until its cause can be named.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "app/fuzz/packs.h"
#include "core/fuzz/program.h"

namespace assay::fuzz {

// The program of a case that the planner has accepted.
Program program_of(const CaseKey& key);

class Failures {
 public:
  // `base` has the settings that all programs share.
  Failures(Packs& packs, CaseRequest base, std::filesystem::path run_folder);

  // Adds to the failing results what it learns, and gives the reduced programs that failed alone.
  std::vector<Program> examine(Results& results);

 private:
  struct Search;

  std::vector<Search> searches_for(Results& results);
  bool try_candidates(std::vector<Search>& searches);
  [[nodiscard]] CaseRequest request_for(const Name& name) const;
  std::string keep(CaseResult& result, const std::string& file, const Program& program) const;

  Packs& packs_;
  CaseRequest base_;
  std::filesystem::path run_folder_;
  std::set<std::string> reduced_;  // the errors and eager ops that have had a search
};

}  // namespace assay::fuzz
