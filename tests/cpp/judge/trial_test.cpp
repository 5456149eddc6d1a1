#include "core/judge/trial.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>
#include <vector>

namespace assay::judge {
namespace {

using Doubles = std::vector<double>;
constexpr auto kNarrowDType = numeric::DType::kBFloat16;

numeric::Tensor vector_view(Doubles& values) {
  return {.data = values.data(), .rank = 1, .shape = {std::ssize(values)}, .strides = {1}};
}

Doubles rounded_to_bfloat16(Doubles values) {
  const numeric::Noise noise{.format = numeric::format_of(kNarrowDType), .round = true};
  numeric::perturb(vector_view(values), vector_view(values), noise, {});
  return values;
}

Doubles normal_draws(std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> normal;
  Doubles values(20000);
  for (double& value : values) value = normal(engine);
  return values;
}

// Tries one op with a bfloat16 result, whose kernel spoils the exact values before it rounds them.
Verdict try_op(OpKind kind, Scope scope, const std::function<void(Doubles&)>& spoil, std::uint64_t seed = 1) {
  Doubles exact = normal_draws(seed);
  Doubles observed = exact;
  spoil(observed);
  observed = rounded_to_bfloat16(observed);
  const Site site{.model = {.kind = kind, .terms = 64}, .working = kNarrowDType};
  const numeric::Envelope envelope = own_envelope(site.model, kNarrowDType, {});
  Doubles spread(exact.size());
  const auto sums_of = [&](Doubles& values) {
    numeric::Sums sums;
    const numeric::Tensor wider = vector_view(spread);
    numeric::score(vector_view(values), vector_view(exact), &wider, envelope, &sums, {});
    return sums;
  };
  Trial trial({.scope = scope, .model = site.model, .narrow = true, .seed = seed}, 1);
  for (auto lanes = trial.next_round(); !lanes.empty(); lanes = trial.next_round()) {
    for (const Lane& lane : lanes) {
      Doubles values = exact;
      if (const auto noise = lane.on_output(site, kNarrowDType, 0)) {
        numeric::perturb(vector_view(values), vector_view(values), *noise, {});
      }
      numeric::widen_spread(vector_view(values), vector_view(exact), lane.weight, vector_view(spread), {});
      trial.add_lane(0, lane, sums_of(values));
    }
    trial.add_result(0, sums_of(observed));
  }
  return trial.verdict(0);
}

std::function<void(Doubles&)> scatter_by(double relative) {
  return [relative](Doubles& values) {
    const Doubles noise = normal_draws(99);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] *= 1 + relative * noise[i];
  };
}

TEST(Trial, CorrectRoundingIsSoundOnEverySeed) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    EXPECT_EQ(try_op(
                  OpKind::kRounded, Scope::kGeneratedKernel, [](Doubles&) {}, seed)
                  .outcome,
              Outcome::kSound);
  }
}

TEST(Trial, AOnePercentGainIsWrongWhateverTheArithmetic) {
  const Verdict verdict = try_op(OpKind::kSum, Scope::kLibraryOp, [](Doubles& values) {
    for (double& value : values) value *= 1.01;
  });
  EXPECT_EQ(verdict.outcome, Outcome::kWrong);
}

TEST(Trial, TruncationTripsTheBiasGate) {
  const Verdict verdict = try_op(OpKind::kRounded, Scope::kLibraryOp, [](Doubles& values) {
    for (double& value : values) {
      const double ulp = std::ldexp(1, std::ilogb(value) - 7);
      value = std::trunc(value / ulp) * ulp;
    }
  });
  EXPECT_EQ(verdict.outcome, Outcome::kWrong);
  EXPECT_EQ(verdict.gate, "bias");
}

TEST(Trial, OneElementTripsTheWorstGate) {
  const Verdict verdict = try_op(OpKind::kSum, Scope::kLibraryOp, [](Doubles& values) { values[777] += 1; });
  EXPECT_EQ(verdict.outcome, Outcome::kWrong);
  EXPECT_EQ(verdict.gate, "worst");
}

TEST(Trial, ANanIsBeyondAnyRounding) {
  EXPECT_EQ(try_op(OpKind::kSum, Scope::kLibraryOp, [](Doubles& values) { values[5] = NAN; }).score,
            kMaxScore);
}

TEST(Trial, AFewRoundedPartialSumsAreImpreciseInALibraryAlone) {
  EXPECT_EQ(try_op(OpKind::kSum, Scope::kLibraryOp, scatter_by(0.02)).outcome, Outcome::kImprecise);
  EXPECT_EQ(try_op(OpKind::kSum, Scope::kGeneratedKernel, scatter_by(0.02)).outcome, Outcome::kWrong);
}

TEST(Trial, AWeakerArithmeticHasACap) {
  EXPECT_EQ(try_op(OpKind::kSum, Scope::kLibraryOp, scatter_by(0.2)).outcome, Outcome::kWrong);
}

TEST(Trial, AResultThatRoundingLeavesUndeterminedIsNotJudged) {
  EXPECT_FALSE(screen({}, {.skipped = 10}).judged);
}

TEST(OpModel, CountsTheTermsOfEachSum) {
  const auto terms = [](const char* op, const std::vector<Shape>& inputs, const std::vector<Shape>& outputs) {
    return model_of(semantics::row_of(op), inputs, outputs).terms;
  };
  EXPECT_EQ(terms("aten.addmm", {{5}, {3, 70}, {70, 5}}, {{3, 5}}), 70);
  EXPECT_EQ(terms("aten.convolution", {{8, 4, 9, 9}, {6, 4, 3, 3}}, {{8, 6, 7, 7}}), 36);
  EXPECT_EQ(terms("aten.convolution_backward", {{8, 6, 7, 7}, {8, 4, 9, 9}, {6, 4, 3, 3}}, {}), 392);
  EXPECT_EQ(terms("aten.an_op_of_the_future", {{10, 30}}, {{10}}), 30);
}

TEST(OpTable, ARowBelongsToOneNamespaceAndServesEveryFormOfItsOp) {
  using semantics::row_of;
  EXPECT_EQ(row_of("aten.rms_norm").reference, "rms_norm");
  EXPECT_EQ(row_of("mylib.rms_norm").reference, "");
  EXPECT_EQ(row_of("mylib.rms_norm").role, semantics::Role::kComposed);
  EXPECT_EQ(row_of("aten._foreach_add_").kind, OpKind::kRounded);
  EXPECT_TRUE(row_of("aten.copy_").copies_into);
  EXPECT_FALSE(row_of("aten.copy").copies_into);
  EXPECT_NE(row_of("c10d.allreduce_").why_no_reference, "");
}

}  // namespace
}  // namespace assay::judge
