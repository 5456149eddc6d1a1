#include "app/run/scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace assay::run {

TEST(Scheduler, TheCostliestCaseThatFitsGoesFirst) {
  Scheduler scheduler(
      {{.cost = 1, .host_bytes = 2}, {.cost = 9, .host_bytes = 7}, {.cost = 5, .host_bytes = 7}},
      {.jobs = 8, .host_bytes = 10});
  EXPECT_EQ(scheduler.admit().value().id, 1);
  EXPECT_EQ(scheduler.admit().value().id, 0);
  EXPECT_FALSE(scheduler.admit());
  EXPECT_TRUE(scheduler.release(1));
  EXPECT_EQ(scheduler.admit().value().id, 2);
}

TEST(Scheduler, ARetryWaitsForAllOthersAndRunsAlone) {
  Scheduler scheduler({{}, {}, {}}, {.jobs = 3});
  while (scheduler.admit()) {
  }
  for (const std::size_t id : {0, 1}) {
    scheduler.release(id);
    scheduler.retry_alone(id);
  }
  EXPECT_FALSE(scheduler.admit());
  scheduler.release(2);
  EXPECT_TRUE(scheduler.admit().value().is_retry);
  EXPECT_FALSE(scheduler.admit());
  EXPECT_FALSE(scheduler.release(0));
}

// A case that is too large for the machine may exceed a limit, but only with the host or its device to
// itself.
TEST(Scheduler, EveryCaseRunsOnceWithinTheLimits) {
  constexpr std::int64_t kBytes = 100;
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const auto some = [&](int below) { return static_cast<int>(random() % below); };
    std::vector<Demand> demands(some(30));
    for (auto& demand : demands) demand = {1.0 * some(9), some(120), some(120), "cuda"};
    const int jobs = 1 + some(8);
    Scheduler scheduler(demands, {jobs, kBytes, {{"cuda", 0, kBytes}, {"cuda", 3, kBytes}}});
    std::vector<Admission> running;
    std::vector<int> starts(demands.size());
    while (!scheduler.done()) {
      while (const auto next = scheduler.admit()) {
        std::int64_t host = 0;
        std::int64_t device = 0;
        for (const auto& other : running) {
          host += demands[other.id].host_bytes;
          if (other.device_index == next->device_index) device += demands[other.id].device_bytes;
        }
        ASSERT_TRUE(running.empty() || host + demands[next->id].host_bytes <= kBytes);
        ASSERT_TRUE(device == 0 || device + demands[next->id].device_bytes <= kBytes);
        running.push_back(*next);
        ++starts[next->id];
      }
      ASSERT_FALSE(running.empty());
      ASSERT_LE(running.size(), jobs);
      std::ranges::shuffle(running, random);
      scheduler.release(running.back().id);
      running.pop_back();
    }
    EXPECT_EQ(starts, std::vector<int>(demands.size(), 1));
  }
}

}  // namespace assay::run
