#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "core/fuzz/generator.h"
#include "core/fuzz/reduction.h"
#include "core/fuzz/steering.h"
#include "reports/samples.h"

namespace assay::fuzz {
namespace {

TEST(FuzzNames, OnlyOneSpellingNamesAProgram) {
  EXPECT_EQ(Name::parse("17-0-3"), (Name{17, {0, 3}}));
  for (const char* text :
       {"", "-1", "17-", "17--3", "17-3-0", "17-3-3", "017", "17,18", "99999999999999999999"})
    EXPECT_FALSE(Name::parse(text)) << text;
}

TEST(FuzzGenerator, AFewHundredProgramsHoldEveryFamilyAndMode) {
  std::set<Family> families;
  std::set<std::pair<bool, std::string>> modes;
  for (std::int64_t number = 0; number < 300; ++number) {
    const Program program = generate({number});
    for (const Statement& statement : program.statements) families.insert(statement.family);
    modes.emplace(program.is_training, program.dynamic);
  }
  EXPECT_EQ(families.size(), static_cast<std::size_t>(Family::kControl) + 1);
  EXPECT_EQ(modes.size(), 6);
}

TEST(FuzzReduction, KeepsJustTheStatementsThatAFaultNeeds) {
  for (int number = 0; number < 50; ++number) {
    const Program program = generate({number});
    const auto count = static_cast<int>(program.statements.size());
    // It needs one statement, and either of two others.
    const auto fails = [&](const Name& name) {
      const auto has = [&](int offset) { return !name.dropped.contains((number + offset) % count); };
      return has(0) && (has(1) || has(2));
    };
    Reduction reduction(program);
    for (auto names = reduction.candidates(); !names.empty(); names = reduction.candidates()) {
      std::vector<bool> outcomes(names.size());
      std::transform(names.begin(), names.end(), outcomes.begin(), fails);
      reduction.learn(outcomes);
    }
    EXPECT_TRUE(fails(reduction.smallest()));
    EXPECT_EQ(generate(reduction.smallest()).statements.size(), 2) << number;
  }
}

TEST(FuzzSteering, MeetsMoreKindsOfStatementThanCountingDoes) {
  Steering steering;
  std::int64_t number = 0;
  std::set<std::pair<std::string, Dtype>> steered;
  std::set<std::pair<std::string, Dtype>> counted;
  const auto note = [](const Program& program, auto& kinds) {
    for (const Statement& statement : program.statements) {
      if (!statement.reads.empty())
        kinds.emplace(statement.op, program.values[statement.reads[0]].type.dtype);
    }
  };
  for (std::int64_t i = 0; i < 200; ++i) {
    note(steering.choose([&] { return generate({number++}); }), steered);
    note(generate({i}), counted);
  }
  EXPECT_GT(steered.size(), counted.size());
}

TEST(FuzzSteering, AvoidsAKnownCause) {
  const Program known = generate({0});
  Steering steering;
  steering.note_run(generate({1}));
  const auto choose = [&, turn = 0]() mutable { return generate({turn++ % 2}); };
  EXPECT_EQ(Steering(steering).choose(choose).name.number, 0);
  steering.note_cause(known);
  EXPECT_EQ(steering.choose(choose).name.number, 1);
}

std::size_t count_causes(Stage stage,
                         const std::vector<std::pair<std::string, std::string>>& ops_and_programs) {
  std::vector<CaseResult> results;
  results.reserve(ops_and_programs.size());
  for (const auto& [op, program] : ops_and_programs) {
    results.push_back(
        {.key = {kFuzzSuite, std::to_string(results.size()), kDtypeAsBuilt, "inference", "cpu"},
         .status = status::kFailAccuracy,
         .findings = {{.side = Side::kCompiled, .stage = stage, .ops = {op}, .variation = program}}});
  }
  return samples::causes_of(results).size();
}

TEST(FuzzCauses, TheReducedProgramDecidesUnlessAnUnusualOpIsAtFault) {
  EXPECT_EQ(count_causes(Stage::kKernel, {{"aten.add", "add, zeros"}, {"aten.add", "add, cat"}}), 2);
  EXPECT_EQ(count_causes(Stage::kAot, {{"aten.clone", "a write, dropout"}, {"aten.clone", "clone, flip"}}),
            2);
  EXPECT_EQ(
      count_causes(Stage::kAot, {{"aten.clone", "a write, dropout"}, {"aten.mul_", "a write, dropout"}}), 1);
  EXPECT_EQ(count_causes(Stage::kKernel, {{"aten.argmax", "argmax, mean"}, {"aten.argmax", "argmax, sum"}}),
            1);
}

}  // namespace
}  // namespace assay::fuzz
