#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/judge/divergence.h"
#include "core/judge/error_map.h"
#include "core/judge/kernel_plan.h"
#include "core/judge/ledger.h"

namespace assay::judge {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// 0 -> 1 -> 2 -> 3, where 0 is the input.
std::vector<PlanNode> chain_of_four() {
  return {{.given = true}, {.reads = {0}}, {.reads = {1}}, {.reads = {2}}};
}

TEST(KernelPlan, ACheckStartsFromTheBuffersStoredBeforeIt) {
  const KernelPlan plan = plan_kernel_checks(
      chain_of_four(), {{.launch = 0, .observes = {1}}, {.launch = 1, .probe = 1, .observes = {2, 3}}});
  ASSERT_EQ(plan.checks.size(), 2);
  EXPECT_THAT(plan.checks[1].inputs, ElementsAre(1));
  EXPECT_THAT(plan.checks[1].nodes, ElementsAre(2, 3));
  EXPECT_THAT(plan.checks[0].releases, ElementsAre(0));
  EXPECT_THAT(plan.checks[1].releases, ElementsAre(1, 2, 3));
}

TEST(KernelPlan, APartialResultIsJudgedThroughItsReader) {
  const KernelPlan plan =
      plan_kernel_checks(chain_of_four(), {{.launch = 0, .feeds = {1}}, {.launch = 1, .observes = {3}}});
  EXPECT_THAT(plan.checks.at(0).launches, ElementsAre(1, 0));
  EXPECT_THAT(plan.unreachable, IsEmpty());
}

TEST(KernelPlan, AValueThatAKernelRecomputesIsComputedForItsCheckToo) {
  std::vector<PlanNode> nodes = chain_of_four();
  nodes[1].recomputable = true;
  const auto inputs_when_loading = [&nodes](std::vector<int> loads) {
    const std::vector<Step> steps{{.launch = 0, .observes = {1}},
                                  {.launch = 1, .probe = 1, .observes = {3}, .loads = std::move(loads)}};
    return plan_kernel_checks(nodes, steps).checks.at(1).inputs;
  };
  EXPECT_THAT(inputs_when_loading({}), ElementsAre(0));
  EXPECT_THAT(inputs_when_loading({1}), ElementsAre(1));
}

TEST(KernelPlan, AResultIsReadOnceItIsShownEvenIfItsOwnCheckComesLater) {
  std::vector<PlanNode> nodes{{.given = true}, {.reads = {0}, .shown = 0}, {.reads = {1}}, {.reads = {0}}};
  const KernelPlan plan =
      plan_kernel_checks(nodes, {{.launch = 0, .probe = 2, .observes = {1, 3}},
                                 {.launch = 1, .probe = 1, .observes = {2}, .loads = {1}}});
  EXPECT_THAT(plan.checks.at(0).inputs, ElementsAre(1));
  EXPECT_THAT(plan.checks.at(1).releases, ElementsAre(0, 1, 3));
}

TEST(KernelPlan, ABufferThatReachesNoCheckLeavesItsKernelUnjudged) {
  const KernelPlan plan =
      plan_kernel_checks(chain_of_four(), {{.launch = 0, .observes = {1}, .escapes = true}, {.launch = 1}});
  EXPECT_THAT(plan.unreachable, testing::UnorderedElementsAre(0, 1));
}

TracedValue traced(const char* op, std::vector<int> parents, double value) {
  return {op, std::move(parents), 4, value, value};
}

TEST(Divergence, NamesTheHeadOfTheChainOfChangedValues) {
  const Trace before{{traced("mm", {}, 1), traced("gelu", {0}, 2), traced("add", {1}, 3)}, {2}};
  const Trace after{
      {traced("mm", {}, 1), traced("gelu", {0}, 7), traced("gelu", {1}, 8), traced("add", {2}, 9)}, {3}};
  EXPECT_EQ(find_divergence(before, after, false).at(0).op, "gelu");
}

TEST(Divergence, NamesAViewThatAPassChanged) {
  const Trace before{{traced("mm", {}, 1)}, {0}, {"permute (1, 4)", "view (4, 1)"}};
  const Trace after{{traced("mm", {}, 2)}, {0}, {"permute (4, 1)", "view (4, 1)"}};
  EXPECT_EQ(find_divergence(before, after, true).at(0).op, "permute");
}

Occurrence wrong_kernel(const std::vector<std::string>& ops) {
  Occurrence occurrence{.finding = {.side = Side::kCompiled, .stage = Stage::kKernel, .score = 50}};
  for (const std::string& op : ops) occurrence.candidates.push_back({.op = op, .fit = -1});
  return occurrence;
}

TEST(Blame, OneFaultInDifferentlyFusedKernelsIsOneFinding) {
  const std::vector<Finding> findings =
      findings_from({wrong_kernel({"aten.sum", "aten.where"}), wrong_kernel({"aten.add", "aten.where"})},
                    {{.check = "kernels", .ops = {"aten.sum", "aten.add"}, .count = 9}});
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].ops.at(0), "aten.where");
  EXPECT_EQ(findings[0].bad_calls, 2);
}

TEST(Blame, TwoFaultsAreTwoFindings) {
  EXPECT_EQ(findings_from({wrong_kernel({"aten.sum"}), wrong_kernel({"aten.erf"})}, {}).size(), 2);
}

TEST(Ledger, AnyWrongFailsAndOtherwiseAnyUncheckedIsInconclusive) {
  Ledger ledger({"ops", "kernels"});
  EXPECT_EQ(ledger.conclude({}).status, status::kInconclusive);  // nothing was judged
  ledger.add_judged("ops", 1'000'000);
  ledger.add_occurrence({.finding = {.grade = Grade::kImprecise}});
  EXPECT_EQ(ledger.conclude({}).status, status::kPass);

  for (int i = 0; i < 2; ++i) ledger.add_unchecked({.check = "ops", .what = "aten.geqrf"});
  const CaseResult result = ledger.conclude({});
  EXPECT_EQ(result.status, status::kInconclusive);
  EXPECT_EQ(result.coverage.at("ops").total, 1'000'002);
  EXPECT_EQ(result.unchecked.at(0).count, 2);
  EXPECT_FALSE(ledger.is_complete("ops"));
  EXPECT_EQ(ledger.conclude({.status = status::kFailToRun}).status, status::kFailToRun);

  ledger.add_occurrence(wrong_kernel({"aten.sum"}));
  EXPECT_EQ(ledger.conclude({.status = status::kFailToRun}).status, status::kFailAccuracy);
}

std::vector<std::string> patterns_where(bool (*is_wrong)(int row, int column)) {
  constexpr int kSide = 16;
  std::vector<double> scores;
  scores.reserve(std::size_t{kSide} * kSide);
  for (int i = 0; i < kSide * kSide; ++i) scores.push_back(is_wrong(i / kSide, i % kSide) ? 100 : 1);
  const numeric::Tensor tensor{
      .data = scores.data(), .rank = 2, .shape = {kSide, kSide}, .strides = {kSide, 1}};
  return map_errors(tensor, tensor, tensor).patterns;
}

TEST(ErrorMap, SaysWhereTheErrorsLie) {
  EXPECT_THAT(patterns_where([](int row, int) { return row % 4 == 1; }),
              ElementsAre("one index in every 4 of axis 0, from 1"));
  EXPECT_THAT(patterns_where([](int, int column) { return column > 12; }),
              ElementsAre("the last 3 of 16 indices of axis 1"));
  EXPECT_THAT(patterns_where([](int row, int) { return row == 7; }), ElementsAre("only index 7 of axis 0"));
}

}  // namespace
}  // namespace assay::judge
