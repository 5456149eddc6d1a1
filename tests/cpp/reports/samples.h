// Results as a worker would report them, for the tests of the store, triage and the reports.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "app/platform/temporary_folder.h"
#include "app/store/store.h"
#include "app/triage/causes.h"
#include "core/results/case_result.h"

namespace assay::samples {

inline constexpr const char* kBatchNorm = "aten.native_batch_norm";

inline TensorFacts tensor(std::string dtype, std::vector<std::int64_t> shape) {
  std::vector<std::int64_t> strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return {std::move(dtype), std::move(shape), std::move(strides), 64};
}

inline Call op_call(const std::string& op, TensorFacts input, bool wrong = false) {
  return {.check = "ops",
          .ops = {op},
          .inputs = {std::move(input)},
          .outcome = wrong ? Outcome::kWrong : Outcome::kSound,
          .score = wrong ? 150 : 0.9};
}

inline CaseResult passing(std::string model, std::string dtype = "float32") {
  return {.key = {"timm", std::move(model), std::move(dtype), "inference", "cpu"}, .status = status::kPass};
}

// A network that halves its image five times, on a stack whose bfloat16 batch norm is wrong when H*W is not
// a multiple of 4.
inline CaseResult convnet(const std::string& model, const std::string& dtype, std::int64_t image,
                          std::int64_t channels) {
  CaseResult result = passing(model, dtype);
  for (int stage = 0; stage < 5; ++stage) {
    image = (image + 1) / 2;
    for (const std::int64_t width : {channels << stage, (channels + 8) << stage}) {
      const bool wrong = dtype == "bfloat16" && image * image % 4 != 0;
      result.calls.push_back(op_call(kBatchNorm, tensor(dtype, {8, width, image, image}), wrong));
      result.calls.back().position = static_cast<int>(result.calls.size());
      if (!wrong || !result.findings.empty()) continue;
      result.status = status::kFailAccuracy;
      result.findings.push_back(
          {.ops = {kBatchNorm}, .module = "blocks.4.bn1", .source = "norm.py:115", .score = 150});
    }
  }
  return result;
}

// find_causes, with the index of calls that a store makes of these results.
inline std::vector<Cause> causes_of(std::span<CaseResult> results) {
  const platform::TemporaryFolder folder;
  Store store = Store::create(folder.path(), {});
  store.save_all(results);
  return find_causes(results, [&](const std::string& op) { return store.calls_through(op); });
}

}  // namespace assay::samples
