// Drops statements from a failing program while it fails in the same way, in few rounds of many tries each.
#pragma once

#include <vector>

#include "core/fuzz/program.h"

namespace assay::fuzz {

class Reduction {
 public:
  explicit Reduction(const Program& program);

  // What to try next. Empty when it is done.
  [[nodiscard]] std::vector<Name> candidates() const;
  // For each of those, whether it failed as the program did.
  void learn(const std::vector<bool>& fails);

  [[nodiscard]] const Name& smallest() const { return smallest_; }

 private:
  Name smallest_;
  std::size_t statements_;
  std::vector<int> untried_;
  std::vector<int> droppable_;  // each by itself; the next round tries them together
};

}  // namespace assay::fuzz
