#include "app/bisect/confidence.h"

#include <gtest/gtest.h>

#include <random>

namespace assay::bisect {
namespace {

TEST(BisectConfidence, ASteadyFaultNeedsFewPasses) {
  EXPECT_TRUE(is_measured({.failures = 4}));
  EXPECT_LE(passes_needed({.failures = 4}), 4);
  EXPECT_LE(passes_needed({.failures = 8}), 2);
}

TEST(BisectConfidence, ABadPointIsSeldomCalledGoodAtAnyRate) {
  constexpr int kBisections = 4000;
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
  for (const double share : {0.1, 0.3, 0.5, 0.7, 0.9}) {
    std::bernoulli_distribution fails(share);
    int missed = 0;
    for (int i = 0; i < kBisections; ++i) {
      FailureRate rate{.failures = 1};
      while (!is_measured(rate)) ++(fails(random) ? rate.failures : rate.passes);
      int left = passes_needed(rate);
      while (left > 0 && !fails(random)) --left;
      missed += static_cast<int>(left == 0);
    }
    EXPECT_LT(missed, kBisections / 50) << share;
  }
}

}  // namespace
}  // namespace assay::bisect
