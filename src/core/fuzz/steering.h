// Chooses which programs to run when a run has time but no list. It never changes what a number means.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/fuzz/program.h"

namespace assay::fuzz {

class Steering {
 public:
  void note_run(const Program& program);
  // From now on, no program is chosen that has every op and dtype of this reduced one.
  void note_cause(const Program& reduced);

  // The least familiar of the next few programs that `upcoming` gives. It counts as run.
  Program choose(const std::function<Program()>& upcoming);

 private:
  using Traits = std::set<std::string>;

  [[nodiscard]] double novelty(const Program& program) const;

  std::map<std::string, int> uses_;  // by trait
  std::vector<Traits> causes_;
};

}  // namespace assay::fuzz
