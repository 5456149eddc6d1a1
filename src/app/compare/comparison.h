// `assay compare`: judges every tensor of one dump against the tensor of that name in another.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "app/compare/measurement.h"
#include "core/results/case.h"
#include "core/results/finding.h"

namespace assay::compare {

struct Request {
  std::filesystem::path got;
  std::filesystem::path reference;
  std::filesystem::path baseline;  // may be empty
  double terms = 1024;             // the longest sum that the envelope allows for
  UpstreamRule upstream_rule;
  int threads = 1;
};

enum class TensorStatus {
  kPass,
  kWrong,
  kMissing,       // only the reference has it
  kInconclusive,  // the baseline is not finite in most of it
  kUnchecked,     // the reference lacks it, or it has no elements
};

struct TensorReport {
  std::string name;
  TensorStatus status = TensorStatus::kPass;
  TensorFacts facts;
  std::optional<double> score;
  std::string reason;
  std::optional<WorstElement> worst;
  std::optional<std::string>
      upstream_objection;  // empty if upstream's rule passes it; absent with no baseline

  [[nodiscard]] bool failed() const {
    return status != TensorStatus::kPass && status != TensorStatus::kUnchecked;
  }
};

// Failures come first, the worst of them on top. Throws UserError when there is nothing to compare.
std::vector<TensorReport> compare_dumps(const Request& request);

}  // namespace assay::compare
