#include "core/judge/sampler.h"

#include <gtest/gtest.h>

namespace assay::judge {
namespace {

TEST(Sampler, JudgesTheFirstCallAndOneInEveryDoubling) {
  Sampler sampler(false);
  constexpr int kSignatures = 50;
  constexpr int kCalls = 4096;
  for (int signature = 0; signature < kSignatures; ++signature) {
    ASSERT_TRUE(sampler.is_due(signature, "op", false));
    int latest = 1;
    for (int call = 2; call <= kCalls; ++call) {
      if (sampler.is_due(signature, "op", false)) latest = call;
      ASSERT_LE(call, 2 * latest);
    }
  }
  const Sampled& tally = sampler.tally().at("op");
  EXPECT_EQ(tally.calls, kSignatures * kCalls);
  EXPECT_EQ(tally.distinct, kSignatures);
  EXPECT_LE(tally.judged, kSignatures * 13);
}

TEST(Sampler, RanksAgreeWhateverElseTheyHaveMet) {
  Sampler idle(false);
  Sampler busy(false);
  for (int call = 1; call < 200; ++call) {
    busy.is_due(call, "other", false);
    busy.is_due(call, "other", false);
    busy.has_outgrown(call, 1);
    EXPECT_EQ(idle.is_due(0, "collective", true), busy.is_due(0, "collective", true));
  }
}

TEST(Sampler, GrowthEarnsACallAndItsReadersAJudgement) {
  Sampler sampler(false);
  for (int call = 1; call <= 70; ++call) {
    sampler.is_due(0, "op", true);
    EXPECT_FALSE(sampler.has_outgrown(0, 1 + call % 2));
    sampler.is_due(1, "reader", true);
  }
  ASSERT_FALSE(sampler.is_due(0, "op", false));
  EXPECT_TRUE(sampler.has_outgrown(0, 5));
  EXPECT_TRUE(sampler.is_due(1, "reader", false));
}

}  // namespace
}  // namespace assay::judge
