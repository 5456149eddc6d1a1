#include "app/bisect/confidence.h"

namespace assay::bisect {
namespace {

constexpr int kFailuresOfASteadyFault = 4;
constexpr int kFailuresOfAFlakyFault = 8;
constexpr int kMostRunsAtTheBadEnd = 60;
constexpr int kMostPasses = 500;

}  // namespace

FailureRate rate_among(std::span<const Mark> marks) {
  FailureRate rate;
  for (const Mark& mark : marks) {
    if (mark.verdict != Verdict::kBad) continue;
    rate.failures += mark.failures;
    rate.passes += mark.passes;
  }
  return rate;
}

bool is_measured(FailureRate rate) {
  return rate.failures >= (rate.passes == 0 ? kFailuresOfASteadyFault : kFailuresOfAFlakyFault) ||
         rate.failures + rate.passes >= kMostRunsAtTheBadEnd;
}

// Beforehand, a fault is as likely to be steady as flaky, and a flaky one may have any rate.
double chance_of_passing(FailureRate rate, int times) {
  double chance = rate.passes == 0 && times > 0 ? 1.0 / (rate.failures + 2) : 1;  // that it is flaky
  for (int i = 0; i < times; ++i) chance *= (rate.passes + 1.0 + i) / (rate.failures + rate.passes + 2 + i);
  return chance;
}

int passes_needed(FailureRate rate) {
  int times = 1;
  while (times < kMostPasses && chance_of_passing(rate, times) > kAcceptedRisk) ++times;
  return times;
}

}  // namespace assay::bisect
