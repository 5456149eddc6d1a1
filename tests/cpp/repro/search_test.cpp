#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/repro/cutting.h"
#include "core/repro/effort.h"
#include "core/repro/gate.h"
#include "core/repro/shrinking.h"
#include "core/repro/views.h"

namespace assay::repro {
namespace {

using testing::ElementsAre;

std::vector<GraphNode> chain_of(int length) {
  std::vector<GraphNode> nodes;
  nodes.reserve(length);
  for (int i = 0; i < length; ++i) nodes.push_back({{"add"}, "", "net.py:" + std::to_string(i), i, {i - 1}});
  return nodes;
}

struct CutOutcome {
  Subset kept;
  int tries = 0;
};

CutOutcome cut_to(const std::vector<GraphNode>& nodes, const Finding& finding, const Subset& needed) {
  CutOutcome outcome;
  const SubsetFails fails = [&](const Subset& subset) {
    ++outcome.tries;
    if (!std::ranges::includes(subset, needed)) return false;
    outcome.kept = subset;
    return true;
  };
  Graph piece;
  for (const int i : find_failing(nodes, finding, fails).value_or(Subset())) piece.push_back(nodes[i]);
  cut_down(piece, finding, [&](Subset subset) {
    for (int& i : subset) i = piece[i].id;
    return fails(subset);
  });
  return outcome;
}

TEST(Cutting, ANamedCulpritTakesOneTry) {
  auto nodes = chain_of(200);
  nodes[77].ops = {"softmax"};
  const CutOutcome outcome = cut_to(nodes, {.ops = {"aten._softmax_backward_data"}}, {77});
  EXPECT_THAT(outcome.kept, ElementsAre(77));
  EXPECT_EQ(outcome.tries, 1);
}

TEST(Cutting, WidensAroundASourceLine) {
  const CutOutcome outcome = cut_to(chain_of(200), {.source = "net.py:50"}, {48, 50, 51});
  EXPECT_THAT(outcome.kept, ElementsAre(48, 50, 51));
  EXPECT_LE(outcome.tries, 16);
}

TEST(Cutting, FindsAnyOpWithoutAHintInLogarithmicTries) {
  for (int culprit = 0; culprit < 200; ++culprit) {
    const CutOutcome outcome = cut_to(chain_of(200), {}, {culprit});
    EXPECT_THAT(outcome.kept, ElementsAre(culprit));
    EXPECT_LE(outcome.tries, 18);
  }
}

// The first subsets that are tried, up to one that holds `needed`.
std::vector<Subset> tries_until(const Graph& graph, const Finding& finding, const Subset& needed) {
  std::vector<Subset> tries;
  find_failing(graph, finding, [&](const Subset& subset) {
    if (tries.empty() || !std::ranges::includes(tries.back(), needed)) tries.push_back(subset);
    return std::ranges::includes(subset, needed);
  });
  return tries;
}

TEST(Cutting, JumpsToWhatAKernelFusedInALargeGraph) {
  Graph graph = chain_of(300);
  const auto place = [&graph](int i, const std::string& op, const Sizes& shape) {
    graph[i] = {.ops = {"view", op}, .id = i, .reads = {i - 1}, .shape = shape, .heavy_ops = {op}};
  };
  for (const int i : {90, 101, 190, 201}) place(i, "addmm", {8, 256});
  place(193, "cat", {8, 256});
  place(100, "native_layer_norm", {8, 128});
  place(200, "native_layer_norm", {8, 256});
  const Finding finding{.stage = Stage::kKernel,
                        .ops = {"aten.native_layer_norm"},
                        .kernel = "triton_red_fused_cat_native_layer_norm_view_7",
                        .output = {.shape = {8, 256}}};
  const auto tries = tries_until(graph, finding, {191, 200});
  ASSERT_EQ(tries.size(), 2);
  EXPECT_THAT(tries.back(), ElementsAre(191, 192, 193, 194, 195, 196, 197, 198, 199, 200));
}

TEST(Cutting, TriesASmallGraphWholeRightAfterItsSuspect) {
  EXPECT_EQ(tries_until(chain_of(20), {.source = "net.py:10"}, {0, 19}).size(), 2);
}

TEST(Cutting, SaysWhenNothingFails) {
  EXPECT_FALSE(find_failing(chain_of(9), {.ops = {"aten.add"}}, [](const Subset&) { return false; }));
}

template <typename Fails>
std::vector<Window> shrunk(const std::vector<Operand>& operands, const Hotspot& hotspot, Fails fails) {
  std::vector<Window> last;
  shrink(operands, hotspot, true, [&](const Resize& resize) -> std::optional<Hotspot> {
    if (!fails(resize.windows)) return std::nullopt;
    last = resize.windows;
    return Hotspot();
  });
  return last;
}

TEST(Shrinking, KeepsTheLayoutAndWhatTheFaultNeeds) {
  const std::vector<Operand> operands{{{8, 16, 7, 7}, {784, 1, 112, 16}}, {{16}, {1}}};
  const auto windows = shrunk(operands, {}, [](const std::vector<Window>& tried) {
    const Sizes& shape = tried[0].shape;
    return shape[1] >= 2 && shape[2] * shape[3] > 1 && shape[2] * shape[3] % 4 != 0;
  });
  EXPECT_THAT(windows[0].shape, ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(windows[0].strides, ElementsAre(4, 1, 4, 2));
  EXPECT_THAT(windows[1].shape, ElementsAre(2));
}

TEST(Shrinking, KeepsGapsBroadcastsAndAliases) {
  const std::vector<Operand> operands{{{9, 9}, {12, 1}}, {{9, 9}, {0, 1}}, {{9, 9}, {9, 1}, false, true}};
  const auto windows = shrunk(operands, {}, [](const auto& tried) { return tried[0].shape == Sizes{2, 2}; });
  EXPECT_THAT(windows[0].strides, ElementsAre(5, 1));
  EXPECT_THAT(windows[1].strides, ElementsAre(0, 1));
  EXPECT_THAT(windows[2].strides, ElementsAre(9, 1));
}

TEST(Shrinking, KeepsTheDataBehindTheWorstElement) {
  const auto windows = shrunk({{{30, 50}, {50, 1}}}, {{30, 50}, {17, 42}}, [](const auto&) { return true; });
  EXPECT_THAT(windows[0].starts, ElementsAre(17, 42));
}

TEST(Shrinking, LeavesTheAxesThatIndicesAddress) {
  const std::vector<Operand> operands{{{4, 6, 10}, {60, 10, 1}}, {{4, 6, 5}, {30, 5, 1}, true}};
  EXPECT_THAT(shrunk(operands, {}, [](const auto&) { return true; })[0].shape, ElementsAre(1, 1, 10));
}

TEST(Shrinking, GuessesAtArgumentsThatNameSizes) {
  const Resize resize{.sizes = {{3, 1}, {7, 2}, {16, 5}}};
  EXPECT_THAT((Sizes{resize.as_size(16), resize.as_size(3), resize.as_size(49)}), ElementsAre(5, 3, 49));
  EXPECT_EQ(resize.as_product(2352), 60);  // 3 * 16 * 7 * 7, and 3 * 5 * 2 * 2
  EXPECT_EQ(resize.as_product(-1), -1);
}

TEST(MergingViews, FindsTheBoxAndTheOrderOfItsAxes) {
  const auto box = as_permuted_box({6, 8, 1, 5}, {5, 1, 6, 3}, {1, 7, 40, 5}, 10).value_or(PermutedBox());
  EXPECT_THAT(box.starts, ElementsAre(0, 2, 0, 0));
  EXPECT_THAT(box.lengths, ElementsAre(6, 3, 1, 5));
  EXPECT_THAT(box.order, ElementsAre(3, 2, 0, 1));
}

TEST(MergingViews, RefusesWhatNoBoxGives) {
  EXPECT_FALSE(as_permuted_box({4, 6}, {6, 4}, {4, 1}, 0));  // reshaped
  EXPECT_FALSE(as_permuted_box({4, 6}, {4, 3}, {6, 2}, 0));  // every other column
  EXPECT_FALSE(as_permuted_box({1, 6}, {4, 6}, {0, 1}, 0));  // expanded
  EXPECT_FALSE(as_permuted_box({4, 6}, {3, 3}, {1, 1}, 0));  // unfolded
  EXPECT_FALSE(as_permuted_box({4, 6}, {2, 4}, {6, 1}, 4));  // runs over the ends of rows
}

// Every element is off by `error` standard deviations, and the first by `first`.
std::optional<Gate> gate_for(const judge::Verdict& verdict, double first, double error) {
  const std::vector<double> ones(10'000, 1);
  std::vector<double> got(ones.size(), 1 + error);
  got[0] = 1 + first;
  return choose_gate(verdict, {got, ones, ones});
}

TEST(ChoosingAGate, TakesThePlainestThatTrips) {
  EXPECT_EQ(gate_for({.gate = "bias"}, 500, 90).value().statistic, Statistic::kWorst);
  EXPECT_EQ(gate_for({}, 13, 8).value().statistic, Statistic::kRms);
  EXPECT_EQ(gate_for({.gate = "bias"}, 4, 1.5).value().statistic, Statistic::kGain);
  EXPECT_FALSE(gate_for({}, 4, 1.5));
  EXPECT_EQ(gate_for({}, NAN, 0).value().statistic, Statistic::kWorst);
}

TEST(ChoosingAGate, KeepsTheLimitsThatTheJudgeUsed) {
  const judge::Verdict verdict =
      judge::screen({.scope = judge::Scope::kProgram}, {.judged = 10'000, .worst = 500});
  EXPECT_EQ(gate_for(verdict, 500, 0).value().limit, verdict.gates.worst);
  EXPECT_FALSE(gate_for(verdict, verdict.gates.worst - 1, 0));
}

TEST(Effort, RepeatsARareFaultUntilAMissIsUnlikely) {
  EXPECT_LT(std::pow(0.9, calls_to_expose(5)), 1e-6);
  EXPECT_LT(calls_to_expose(kCountedCalls), 10);
}

}  // namespace
}  // namespace assay::repro
