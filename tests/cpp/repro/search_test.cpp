#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/repro/cutting.h"
#include "core/repro/listing.h"
#include "core/repro/shrinking.h"

namespace assay::repro {
namespace {

using testing::ElementsAre;

std::vector<GraphNode> chain_of(int length) {
  std::vector<GraphNode> nodes;
  nodes.reserve(length);
  for (int i = 0; i < length; ++i) nodes.push_back({{"add"}, "", "net.py:" + std::to_string(i), {i, i - 1}});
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
    return std::ranges::includes(subset, needed);
  };
  outcome.kept = cut_down(nodes, finding, find_failing(nodes, finding, fails).value(), fails);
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

TEST(ChoosingAGate, TakesThePlainestThatTrips) {
  const auto chosen = [](double worst, double rms, double lean, bool leans) {
    const auto gate = choose_gate({.elements = 10'000, .leans = leans}, [&](const std::string& statistic) {
      return statistic == "z.abs().max()" ? worst : statistic.ends_with("sqrt()") ? rms : lean;
    });
    return gate ? gate->name : "none";
  };
  EXPECT_EQ(chosen(500, 90, 3, true), "worst error");
  EXPECT_EQ(chosen(13, 8, 0, false), "RMS error");
  EXPECT_EQ(chosen(4, 2, 1.5, true), "gain");
  EXPECT_EQ(chosen(4, 2, 1.5, false), "none");
  EXPECT_EQ(chosen(NAN, NAN, NAN, true), "none");
}

TEST(ChoosingAGate, RepeatsARareFaultUntilAMissIsUnlikely) {
  EXPECT_LT(std::pow(0.9, calls_to_expose(5, 50)), 1e-6);
  EXPECT_LT(calls_to_expose(50, 50), 10);
}

}  // namespace
}  // namespace assay::repro
