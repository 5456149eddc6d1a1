#include "app/triage/condition.h"

#include <gmock/gmock.h>

#include <functional>
#include <random>

#include "reports/samples.h"

namespace assay {
namespace {

using CallTest = std::function<bool(const Call&)>;

const TensorFacts& first_input(const Call& call) { return call.inputs.front(); }
std::int64_t plane_size(const Call& call) { return first_input(call).shape[2] * first_input(call).shape[3]; }

std::vector<Call> varied_calls(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  const auto any_of = [&](const auto& values) { return values[random() % values.size()]; };
  const std::vector<std::int64_t> sides{5, 6, 7, 9, 10, 14, 17, 28, 35, 56};
  const std::vector<std::int64_t> widths{3, 12, 16, 20, 24, 36, 40, 64, 96, 256, 512, 1280};
  std::vector<Call> calls;
  while (calls.size() < count) {
    TensorFacts input =
        samples::tensor(any_of(std::vector{"float32", "bfloat16", "float16"}),
                        {any_of(std::vector{1, 4, 8}), any_of(widths), any_of(sides), any_of(sides)});
    const auto& size = input.shape;
    if (random() % 3 == 0) input.strides = {size[1] * size[2] * size[3], 1, size[1] * size[3], size[1]};
    input.alignment = any_of(std::vector{64, 64, 32, 16, 8, 2});
    calls.push_back(samples::op_call("aten.op", input));
    calls.back().backward = random() % 2 == 0;
  }
  return calls;
}

Condition condition_for(const CallTest& is_bad, std::vector<Call> calls = varied_calls(300, 1)) {
  const auto sound = std::stable_partition(calls.begin(), calls.end(), is_bad);
  return separate_calls({calls.begin(), sound}, {sound, calls.end()});
}

TEST(Condition, RecoversThePlantedRule) {
  const std::vector<std::pair<const char*, CallTest>> rules{
      {"in bfloat16 when H*W is not a multiple of 4",
       [](const Call& c) { return first_input(c).dtype == "bfloat16" && plane_size(c) % 4 != 0; }},
      {"in bfloat16 and float16", [](const Call& c) { return first_input(c).dtype != "float32"; }},
      {"in the backward pass when the input is channels-last",
       [](const Call& c) { return c.backward && first_input(c).strides[1] == 1; }},
      {"when the input is not aligned to 16 bytes",
       [](const Call& c) { return first_input(c).alignment < 16; }},
      {"when C is at least 512", [](const Call& c) { return first_input(c).shape[1] > 300; }},
      {"when the last axis is odd", [](const Call& c) { return first_input(c).shape[3] % 2 != 0; }},
      {"in float16 when the input is channels-last and C is not a multiple of 8",
       [](const Call& c) {
         return first_input(c).dtype == "float16" && first_input(c).strides[1] == 1 &&
                first_input(c).shape[1] % 8 != 0;
       }},
  };
  for (const auto& [words, rule] : rules) EXPECT_EQ(condition_for(rule).words, words);
}

TEST(Condition, ToleratesAFewCallsThatTheFaultLeftUnharmed) {
  int seen = 0;
  const auto rule = [&](const Call& call) { return plane_size(call) % 4 != 0 && ++seen % 15 != 0; };
  EXPECT_EQ(condition_for(rule).words, "when H*W is not a multiple of 4");
}

TEST(Condition, SeldomNamesASizeForFailuresAtRandom) {
  int named = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    const std::vector<Call> calls = varied_calls(30, seed);
    const std::size_t bad = 1 + seed % 6;
    const std::string words =
        separate_calls(std::span(calls).first(bad), std::span(calls).subspan(bad)).words;
    named += words.find_first_of("CHW") != std::string::npos || words.find("axis") != std::string::npos ||
             words.find("count") != std::string::npos;
  }
  EXPECT_LE(named, 5);
}

TEST(Condition, SaysNothingWithoutSoundCalls) {
  EXPECT_EQ(condition_for([](const Call&) { return true; }).words, "");
}

TEST(Condition, AdmitsWhatWouldFitAsWell) {
  const Condition condition = condition_for([](const Call& call) { return call.outcome == Outcome::kWrong; },
                                            samples::convnet("a", "bfloat16", 224, 16).calls);
  EXPECT_EQ(condition.words, "when H*W is not a multiple of 4");
  EXPECT_THAT(condition.support, ::testing::HasSubstr("H*W is odd"));
}

}  // namespace
}  // namespace assay
