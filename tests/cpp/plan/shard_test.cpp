#include "app/plan/shard.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "app/plan/cost.h"
#include "app/plan/selection.h"

namespace assay::plan {

TEST(Shard, ShardsAreDisjointCompleteEvenAndBlindToOrder) {
  const auto cases =
      make_plan({.suites = {"timm,huggingface"}, .include = {"^[a-d]"}, .dtypes = {"all"}, .modes = {"all"}},
                {})
          .cases;
  auto shuffled = cases;
  std::ranges::shuffle(shuffled, std::mt19937(1));
  const auto keys_of = [](const std::vector<CaseRequest>& requests) {
    std::set<CaseKey> keys;
    for (const auto& request : requests) keys.insert(request.key);
    return keys;
  };
  int largest_cost = 0;
  for (const auto& request : cases) largest_cost = std::max(largest_cost, expected_cost(request.key));

  for (const int count : {1, 2, 7, 16}) {
    std::set<CaseKey> all;
    std::set<int> loads;
    for (int index = 1; index <= count; ++index) {
      const auto keys = keys_of(cases_of_shard(cases, {index, count}));
      EXPECT_EQ(keys, keys_of(cases_of_shard(shuffled, {index, count})));
      int load = 0;
      for (const auto& key : keys) {
        EXPECT_TRUE(all.insert(key).second);
        load += expected_cost(key);
      }
      loads.insert(load);
    }
    EXPECT_EQ(all, keys_of(cases));
    EXPECT_LE(*loads.rbegin() - *loads.begin(), largest_cost);
  }
}

}  // namespace assay::plan
