// Splitting a run over machines.
#pragma once

#include <string>
#include <vector>

#include "core/results/case.h"

namespace assay::plan {

inline constexpr int kMostShards = 10000;

struct Shard {
  int index = 1;  // from 1
  int count = 1;
};

// "2/8". Throws UserError.
Shard parse_shard(const std::string& text);

// The split depends only on which cases there are, not on their order. No two shards differ by more than the
// expected cost of one case.
std::vector<CaseRequest> cases_of_shard(const std::vector<CaseRequest>& cases, Shard shard);

}  // namespace assay::plan
