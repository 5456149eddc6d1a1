// How many tries a search may make, and how often a program is called to see its fault.
#pragma once

#include "core/results/finding.h"

namespace assay::repro {

enum class Trying { kCompiled, kInterpreted, kEager };
enum class Phase { kCutting, kSimplifying, kShrinking };

// The tries left in a phase. Finding the first failure is free, since without one there is nothing to write.
class Budget {
 public:
  // `compilations` are for cutting. The later phases each get a share as many again.
  Budget(int compilations, Trying trying);

  void begin(Phase phase);
  void spend() { left_ -= cost_; }
  [[nodiscard]] bool is_spent() const { return left_ <= 0; }

 private:
  double compilations_;
  double cost_;
  double left_;
};

// A result that is the same in so many calls is taken to be always the same.
inline constexpr int kSteadyCalls = 10;
// Of a fault that comes and goes, to see how often it shows.
inline constexpr int kCountedCalls = 50;

// How many sound calls clear a program.
int calls_to_clear(const Finding& finding, bool on_cpu);

// How many calls make it very unlikely to miss a fault that showed in `failures` of `kCountedCalls`.
int calls_to_expose(int failures);

}  // namespace assay::repro
