// Runs generated programs, many to a worker or each in its own. The other end is
// python/assay/worker/packs.py.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <vector>

#include "app/run/engine.h"

namespace assay::fuzz {

inline constexpr std::size_t kMostProgramsInAPack = 48;

using Results = std::map<CaseKey, CaseResult>;

class Packs {
 public:
  // `listeners` hear of ticks, sources and the user's mistakes, and of no case.
  Packs(run::Engine& engine, int jobs, std::vector<run::Listener*> listeners);

  // A program that ends its worker has no result, nor has one with nothing to share a pack with. Any other
  // result may show what an earlier program left behind, and has no log and no evidence.
  Results run_together(const std::vector<CaseRequest>& programs);
  // Logs and evidence go under `folder`, and are discarded if it is empty.
  Results run_alone(const std::vector<CaseRequest>& programs, const std::filesystem::path& folder = {});

 private:
  run::Engine& engine_;
  std::size_t jobs_;
  std::vector<run::Listener*> listeners_;
};

}  // namespace assay::fuzz
