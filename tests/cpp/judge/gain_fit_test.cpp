#include "core/judge/gain_fit.h"

#include <gtest/gtest.h>

namespace assay::judge {
namespace {

TEST(GainFit, IsTheSquaredCorrelationAtAnyScale) {
  // The effect is (1, 0) and the error is (-3, 4).
  EXPECT_DOUBLE_EQ(explained_share(-3, 1, 25), 0.36);
  EXPECT_DOUBLE_EQ(explained_share(-3e-200, 1e-200, 25e-200), 0.36);
  EXPECT_EQ(explained_share(0, 0, 25), 0);
}

}  // namespace
}  // namespace assay::judge
