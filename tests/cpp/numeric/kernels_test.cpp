// The CPU kernels against the formulas in kernels.h, on every instruction set that this processor has.
#include "core/numeric/kernels.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "numeric/instruction_sets.h"

namespace assay::numeric {
namespace {

using Doubles = std::vector<double>;

constexpr double kInfinite = HUGE_VAL;
constexpr double kNotANumber = NAN;

template <typename T>
Tensor vector_view(std::vector<T>& values, DType dtype = DType::kFloat64) {
  return {.data = values.data(), .dtype = dtype, .rank = 1, .shape = {std::ssize(values)}, .strides = {1}};
}

Doubles normal_values(int count, unsigned seed, double scale = 1) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal(0, scale);
  Doubles values(count);
  std::ranges::generate(values, [&] { return normal(generator); });
  return values;
}

Doubles with_noise(Doubles values, const Noise& noise, int threads = 1) {
  perturb(vector_view(values), vector_view(values), noise, {.threads = threads});
  return values;
}

Sums sums_for(Doubles observed, Doubles exact, Doubles spread, const Envelope& envelope, int threads = 1) {
  Sums sums;
  const Tensor lanes = vector_view(spread);
  score(vector_view(observed), vector_view(exact), spread.empty() ? nullptr : &lanes, envelope, &sums,
        {.threads = threads});
  return sums;
}

double plain_half_ulp(double x, const Format& format) {
  return std::ldexp(1.0, std::ilogb(std::max(std::abs(x), format.min_normal)) - format.precision);
}

Envelope half_envelope() {
  return {.format = format_of(DType::kFloat16),
          .relative = 1e-4,
          .absolute = 1e-6,
          .sentinel = 8192,
          .slack = 2,
          .clip = 3,
          .outlier = 5};
}

using NumericKernels = OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, NumericKernels, instruction_sets(), instruction_set_name);

TEST_P(NumericKernels, WidensFloat16WithItsSpecialValues) {
  std::vector<std::uint16_t> bits{0x3c00, 0x8001, 0x7bff, 0xfc00, 0x7e00};
  Doubles wide(bits.size());
  widen(vector_view(bits, DType::kFloat16), vector_view(wide), {});
  EXPECT_TRUE(std::isnan(wide.back()));
  wide.pop_back();
  EXPECT_EQ(wide, (Doubles{1, -0x1p-24, 65504, -kInfinite}));
}

TEST_P(NumericKernels, NoiseIsUniformMirroredAndIndependentBetweenSeeds) {
  constexpr int kCount = 100001;
  Noise noise{.format = format_of(DType::kBFloat16), .ulps = 2, .relative = 0x1p-8, .seed = 1};
  const double reach = 2 * 0x1p-7 + 3 * 0x1p-8;
  const Doubles lane = with_noise(Doubles(kCount, 3), noise, 3);
  noise.amplitude = -1;
  const Doubles mirror = with_noise(Doubles(kCount, 3), noise);
  noise.seed = 2;
  const Doubles other = with_noise(Doubles(kCount, 3), noise);
  double mean = 0;
  double variance = 0;
  double with_other = 0;
  double with_neighbour = 0;
  for (int i = 1; i < kCount; ++i) {
    const double u = (lane[i] - 3) / reach;
    ASSERT_LT(std::abs(u), 1);
    ASSERT_NEAR(lane[i] + mirror[i], 6, 1e-14);
    mean += u / kCount;
    variance += u * u / kCount;
    with_other += u * (other[i] - 3) / reach / kCount;
    with_neighbour += u * (lane[i - 1] - 3) / reach / kCount;
  }
  EXPECT_NEAR(variance, 1.0 / 3, 0.005);
  for (const double near_zero : {mean, with_other, with_neighbour}) EXPECT_NEAR(near_zero, 0, 0.006);
}

TEST_P(NumericKernels, NoiseKeepsZerosSignsAndExactValues) {
  Noise noise{.format = format_of(DType::kFloat16), .ulps = 1, .keep_exact = true};
  const Doubles kept{0, 1.5, -0x1p-24, 65504, kInfinite};
  EXPECT_EQ(with_noise(kept, noise), kept);
  EXPECT_NE(with_noise({0.1}, noise)[0], 0.1);
  EXPECT_EQ(with_noise({-65536}, {.format = noise.format})[0], -kInfinite);
  EXPECT_TRUE(std::isnan(with_noise({kNotANumber}, noise)[0]));
  EXPECT_EQ(std::ranges::max(with_noise(Doubles(100, -1e-12), noise)), 0);

  noise = {.format = noise.format, .absolute = 1};
  const Doubles around_zero = with_noise(Doubles(100, 0), noise);
  EXPECT_LT(std::ranges::min(around_zero), -0.5);
  EXPECT_GT(std::ranges::max(around_zero), 0.5);
}

TEST_P(NumericKernels, StrongNoiseOverflowsFromFarBelowTheLimit) {
  const Format format = format_of(DType::kFloat16);
  for (const Noise& noise : {Noise{.format = format, .ulps = 2e5}, Noise{.format = format, .relative = 100},
                             Noise{.format = format, .absolute = 5e4, .amplitude = -2}}) {
    Doubles pushed = with_noise(Doubles(200, 2000), noise);
    EXPECT_GT(std::erase_if(pushed, [](double y) { return std::isinf(y); }), 0);
    EXPECT_LT(std::ranges::max(pushed), 65520);
  }
}

TEST_P(NumericKernels, RoundsTiesToEven) {
  const Noise noise{.format = format_of(DType::kFloat16), .round = true};
  EXPECT_EQ(with_noise({2049, -2051, 0x1p-25, 0x3p-25, 65519.9, 65520, 1e308}, noise),
            (Doubles{2048, -2052, 0, 0x1p-23, 65504, kInfinite, kInfinite}));
  EXPECT_EQ(with_noise({0.1}, {.format = format_of(DType::kFloat64), .round = true})[0], 0.1);
}

TEST_P(NumericKernels, SpreadOnlyGrows) {
  Doubles lane{3, 3, kInfinite, kNotANumber, kInfinite, kNotANumber, 1};
  Doubles exact{1, 1, kInfinite, kNotANumber, -kInfinite, 1, kInfinite};
  Doubles spread{0, 7, 0, 0, 0, 0, 0};
  widen_spread(vector_view(lane), vector_view(exact), 0.5, vector_view(spread), {});
  EXPECT_EQ(spread, (Doubles{1, 7, 0, 0, kInfinite, kInfinite, kInfinite}));
}

TEST_P(NumericKernels, SumsFollowTheirDefinitions) {
  constexpr int kCount = 777;  // all of them are in the floor's sample
  const Envelope envelope = half_envelope();
  Doubles exact = normal_values(kCount, 1);
  Doubles spread = normal_values(kCount, 2, 1e-3);
  Doubles observed = normal_values(kCount, 3, 4e-3);
  exact[5] = spread[5] = 0;
  exact[6] = -60000;
  Doubles variances;
  for (int i = 0; i < kCount; ++i) {
    spread[i] = std::abs(spread[i]);
    observed[i] += exact[i];
    variances.push_back(std::pow(plain_half_ulp(exact[i], envelope.format), 2) / 3 + spread[i] * spread[i] +
                        std::pow(envelope.relative * std::abs(exact[i]) + envelope.absolute, 2));
  }
  const double floor = (std::reduce(variances.begin(), variances.begin() + 5) +
                        std::reduce(variances.begin() + 7, variances.end())) /
                       (kCount - 2);

  Sums expected;
  for (int i = 0; i < kCount; ++i) {
    const double sigma = std::sqrt(variances[i] + floor);
    const double error = observed[i] - exact[i];
    expected.squares += std::pow(error / sigma, 2);
    expected.worst = std::max(expected.worst, std::abs(error) / sigma);
    expected.outliers += std::abs(error) / sigma > envelope.outlier ? 1 : 0;
    if (exact[i] == 0) continue;
    const double slack = envelope.slack * (envelope.relative * std::abs(exact[i]) + envelope.absolute) +
                         plain_half_ulp(exact[i], envelope.format);
    const double bias =
        std::copysign(std::clamp((std::abs(error) - slack) / sigma, 0.0, envelope.clip), error);
    expected.offset += bias;
    expected.gain += exact[i] > 0 ? bias : -bias;
  }
  const Sums sums = sums_for(observed, exact, spread, envelope);
  EXPECT_EQ(sums.judged, kCount);
  EXPECT_EQ(sums.nonzero, kCount - 1);
  EXPECT_GT(expected.outliers, 0);
  for (const auto sum : {&Sums::squares, &Sums::worst, &Sums::outliers, &Sums::gain, &Sums::offset}) {
    EXPECT_NEAR(sums.*sum, expected.*sum, 1e-8);
  }
}

// A NaN that both sides share adds nothing, but sends its whole block down the slowest and most general path.
TEST_P(NumericKernels, ShortcutsForSoundBlocksChangeNoSum) {
  const Envelope envelope = half_envelope();
  const Doubles exact = normal_values(100, 1);
  const Doubles rounded = with_noise(exact, {.format = envelope.format, .round = true});
  for (const double fault : {0.0, 2e-3, 1.0}) {  // nothing, a bias and an outlier
    Doubles observed = rounded;
    observed[77] += fault;
    const Sums quick = sums_for(observed, exact, {}, envelope);
    Doubles exact_and_nan = exact;
    exact_and_nan.push_back(kNotANumber);
    observed.push_back(kNotANumber);
    const Sums general = sums_for(observed, exact_and_nan, {}, envelope);
    EXPECT_EQ(quick.offset > 0, fault > 0);
    for (const auto sum :
         {&Sums::nonzero, &Sums::squares, &Sums::worst, &Sums::outliers, &Sums::gain, &Sums::offset}) {
      EXPECT_NEAR(quick.*sum, general.*sum, 1e-13 * std::abs(general.*sum)) << fault;
    }
  }
}

TEST_P(NumericKernels, AnOutlierWithinTheSlackIsCounted) {
  Envelope envelope = half_envelope();
  envelope.slack = 1000;
  const Sums sums = sums_for({1, 1.01}, {1, 1}, {}, envelope);
  EXPECT_EQ((Doubles{sums.outliers, sums.offset}), (Doubles{1, 0}));
}

TEST_P(NumericKernels, ValuesThatAreNotFiniteMustAgree) {
  Doubles observed{kNotANumber, kInfinite, kInfinite, kInfinite, -kInfinite, kNotANumber, 1, kInfinite, 5};
  Doubles exact{kNotANumber, kInfinite, 65500, 100, 65500, 1, kInfinite, 0, 1};
  Doubles spread{0, 0, 0, 0, 0, 0, 0, 0, kInfinite};
  Doubles scores(exact.size());
  const Tensor lanes = vector_view(spread);
  score_elements(vector_view(observed), vector_view(exact), &lanes, half_envelope(), vector_view(scores));
  EXPECT_EQ(scores, (Doubles{0, 0, 0, kInfinite, kInfinite, kInfinite, kInfinite, kInfinite, 0}));
  const Sums sums = sums_for(observed, exact, spread, half_envelope());
  EXPECT_EQ((Doubles{sums.judged, sums.skipped, sums.mismatches, sums.squares, sums.gain}),
            (Doubles{8, 1, 5, 0, 0}));
}

TEST_P(NumericKernels, IntegersMayDifferOnlyWhereLanesDid) {
  std::vector<std::int64_t> exact{INT64_MAX, INT64_MAX, -1, 4};
  std::vector<std::int64_t> lane{INT64_MAX, INT64_MAX - 1, 1, 4};
  std::vector<std::int64_t> observed{INT64_MAX - 1, 0, -1, 4};
  Doubles spread(4);
  const Tensor lanes = vector_view(spread);
  widen_spread(vector_view(lane, DType::kInt64), vector_view(exact, DType::kInt64), 1, lanes, {});
  EXPECT_EQ(spread, (Doubles{0, 1, 2, 0}));
  Sums sums;
  score(vector_view(observed, DType::kInt64), vector_view(exact, DType::kInt64), &lanes, {}, &sums, {});
  EXPECT_EQ((Doubles{sums.judged, sums.skipped, sums.mismatches}), (Doubles{3, 1, 1}));
}

TEST_P(NumericKernels, ScoresDoNotDependOnMagnitude) {
  const Envelope envelope{.format = format_of(DType::kFloat64), .ulps = 0, .relative = 1e-6};
  for (const double size : {1e-250, 1.0, 1e250}) {
    EXPECT_NEAR(sums_for({size * 1.001}, {size}, {}, envelope).worst, 1000 / std::sqrt(2), 1e-6) << size;
  }
  EXPECT_EQ(sums_for({1}, {0}, {}, envelope).worst, 1e100);
}

TEST_P(NumericKernels, SumsDoNotDependOnThreadsOrLayout) {
  constexpr int kSide = 400;
  Doubles exact = normal_values(kSide * kSide, 1);
  const Doubles observed = with_noise(exact, {.format = format_of(DType::kFloat16), .ulps = 9});
  const Sums alone = sums_for(observed, exact, {}, half_envelope());
  const Sums shared = sums_for(observed, exact, {}, half_envelope(), 4);
  Doubles transposed(observed.size());
  for (int i = 0; i < kSide * kSide; ++i) transposed[i % kSide * kSide + i / kSide] = observed[i];
  Sums strided;
  score({.data = transposed.data(), .rank = 2, .shape = {kSide, kSide}, .strides = {1, kSide}},
        {.data = exact.data(), .rank = 2, .shape = {kSide, kSide}, .strides = {kSide, 1}}, nullptr,
        half_envelope(), &strided, {});
  EXPECT_GT(alone.squares, kSide * kSide);
  for (const Sums& other : {shared, strided}) {
    EXPECT_EQ((Doubles{other.squares, other.worst, other.gain}),
              (Doubles{alone.squares, alone.worst, alone.gain}));
  }
}

}  // namespace
}  // namespace assay::numeric
