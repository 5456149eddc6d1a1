#include "core/repro/effort.h"

#include <algorithm>
#include <cmath>

namespace assay::repro {
namespace {

constexpr double kChanceOfMissing = 1e-6;

// In compilations.
double cost_of(Trying trying) {
  if (trying == Trying::kCompiled) return 1;
  return trying == Trying::kInterpreted ? 1.0 / 2 : 1.0 / 25;
}

double share_of(Phase phase) {
  if (phase == Phase::kCutting) return 1;
  return phase == Phase::kSimplifying ? 1.0 / 2 : 1.0 / 4;
}

}  // namespace

Budget::Budget(int compilations, Trying trying)
    : compilations_(compilations), cost_(cost_of(trying)), left_(compilations) {}

void Budget::begin(Phase phase) { left_ = compilations_ * share_of(phase); }

int calls_to_clear(const Finding& finding, bool on_cpu) {
  // A race that a GPU's kernel lost in every execution of the model may be rarer on its own, and calls cost
  // little there.
  const bool may_race = finding.stage == Stage::kKernel && !on_cpu;
  return may_race || finding.bad_runs < finding.runs ? kCountedCalls : kSteadyCalls;
}

int calls_to_expose(int failures) {
  // The rate is taken low: one failure fewer than was seen, in two calls more.
  const double rate = std::max(failures - 1.0, 0.5) / (kCountedCalls + 2);
  return static_cast<int>(std::ceil(std::log(kChanceOfMissing) / std::log1p(-rate)));
}

}  // namespace assay::repro
