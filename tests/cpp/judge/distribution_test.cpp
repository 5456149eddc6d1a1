#include "core/judge/distribution.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

namespace assay::judge {
namespace {

std::vector<double> uniform_places(std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  std::uniform_real_distribution<double> uniform;
  std::vector<double> places(1 << 14);
  for (double& place : places) place = uniform(engine);
  return places;
}

Verdict verdict_on_places(std::vector<double> low, double width = 0, std::int64_t number = 1) {
  std::vector<double> high = low;
  for (double& end : high) end += width;
  const std::vector<std::int64_t> lags{1, 7};
  return distribution_verdict({low, high}, lags, number);
}

TEST(Distribution, UniformPlacesAreSound) {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    EXPECT_EQ(verdict_on_places(uniform_places(seed)).outcome, Outcome::kSound);
  }
}

TEST(Distribution, OnlyWhatRoundingCannotExplainIsWrong) {
  std::vector<double> places = uniform_places(1);
  for (double& place : places) place = std::floor(place * 16) / 16;
  EXPECT_EQ(verdict_on_places(places).outcome, Outcome::kWrong);
  EXPECT_EQ(verdict_on_places(places, 1.0 / 16).outcome, Outcome::kSound);
}

TEST(Distribution, MirroredDrawsAreNotIndependent) {
  std::vector<double> places = uniform_places(1);
  for (std::size_t i = 1; i < places.size(); i += 2) places[i] = 1 - places[i - 1];
  EXPECT_TRUE(verdict_on_places(places).reason.starts_with("draws are not independent"));
}

TEST(Distribution, LaterSamplesGetLessOfTheRate) {
  EXPECT_LT(verdict_on_places(uniform_places(1), 0, 1000).score, verdict_on_places(uniform_places(1)).score);
}

TEST(Distribution, ASmallWeightOutlivesALargeOne) {
  const std::vector<double> weights{1e-30, 1, 3e-30};
  const std::vector<double> picks{1, 2, 0};
  std::vector<double> low(3);
  std::vector<double> high(3);
  numeric::place_picks(weights, picks, 1, false, {low, high});
  EXPECT_DOUBLE_EQ(low[1], 0.25);
  EXPECT_DOUBLE_EQ(high[1], 1);
  EXPECT_DOUBLE_EQ(high[2] - low[2], 1);
}

}  // namespace
}  // namespace assay::judge
