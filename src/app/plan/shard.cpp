#include "app/plan/shard.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <set>
#include <tuple>

#include "app/plan/cost.h"
#include "core/user_error.h"

namespace assay::plan {

Shard parse_shard(const std::string& text) {
  Shard shard;
  if (!RE2::FullMatch(text, R"(\s*(\d+)\s*/\s*(\d+)\s*)", &shard.index, &shard.count) || shard.index < 1 ||
      shard.index > shard.count || shard.count > kMostShards) {
    throw UserError(
        fmt::format("--shard takes I/N with 1 <= I <= N <= {}, such as 1/4, not '{}'", kMostShards, text));
  }
  return shard;
}

// Dealing model by model spreads each model over the shards, which evens out the sizes that no cost knows.
std::vector<CaseRequest> cases_of_shard(const std::vector<CaseRequest>& cases, Shard shard) {
  std::set<std::tuple<std::string, std::string, int, CaseKey>> in_dealing_order;
  for (const auto& [key, settings, evidence_dir] : cases) {
    in_dealing_order.emplace(key.suite, key.model, -expected_cost(key), key);
  }
  std::vector<std::int64_t> loads(shard.count);
  std::set<CaseKey> dealt;
  for (const auto& entry : in_dealing_order) {
    const auto& key = std::get<CaseKey>(entry);
    const auto lightest = std::ranges::min_element(loads);
    *lightest += expected_cost(key);
    if (lightest - loads.begin() + 1 == shard.index) dealt.insert(key);
  }
  std::vector<CaseRequest> mine;
  std::ranges::copy_if(cases, std::back_inserter(mine),
                       [&](const auto& request) { return dealt.contains(request.key); });
  return mine;
}

}  // namespace assay::plan
