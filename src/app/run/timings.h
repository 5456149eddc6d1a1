// What cases took on this machine before. It orders and admits cases, and can never change a result or a
// shard.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "app/run/scheduler.h"
#include "core/results/case_result.h"

namespace assay::run {

class Timings {
 public:
  // A missing or damaged file is an empty one.
  explicit Timings(std::filesystem::path file);

  // As last measured, or else a guess that sorts before every measured case.
  [[nodiscard]] Demand demand(const CaseRequest& request) const;

  void record(const CaseRequest& request, const CaseResult& result);
  void save() const;

 private:
  std::filesystem::path file_;
  std::map<std::string, Demand> measured_;
};

}  // namespace assay::run
