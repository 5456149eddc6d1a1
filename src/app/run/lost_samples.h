// The samples of one case that took their worker with them. The case starts again without each.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/results/case_result.h"

namespace assay::run {

// The sample that a worker's phase, such as "sample 17", names.
std::optional<std::int64_t> sample_in(const std::string& phase);

class LostSamples {
 public:
  // `ended` is what became of the worker. False when so many are lost that the case should end here.
  bool add(std::int64_t sample, const CaseResult& ended);

  [[nodiscard]] const std::vector<std::int64_t>& numbers() const { return numbers_; }

  // The result of the other samples, with these added. A case that lost any does not pass.
  [[nodiscard]] CaseResult added_to(CaseResult rest) const;

 private:
  std::vector<std::int64_t> numbers_;
  std::vector<CaseResult> ends_;
};

}  // namespace assay::run
