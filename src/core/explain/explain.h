// Cases and findings in plain words. Blocks of several lines end with a newline; labels and sentences do not.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/results/case_result.h"

namespace assay {

// "30,720"
std::string count_label(std::int64_t count);
// "1 case", "1,204 cases"
std::string counted(std::int64_t count, std::string_view noun);
// "a", "a and b", "a, b and c"
std::string in_words(std::span<const std::string> items, std::string_view conjunction = "and");

// "a, b, c and 5 more"
std::string first_few(std::vector<std::string> items, std::size_t most, std::string_view conjunction = "and");

// The dtype to show: for a model run as built, the one it turned out to have.
const std::string& shown_dtype(const CaseResult& result);
// As `assay run` takes it: "timm:lcnet_050", or a file model as typed.
std::string model_label(const CaseKey& key);
// "timm:lcnet_050 bfloat16 inference cpu"
std::string case_label(const CaseKey& key);
std::string case_label(const CaseResult& result);

// "aten.mean" is "mean"; an op from another namespace keeps it.
std::string short_op_name(const std::string& op);
// "eager native_batch_norm", "compiled mean", "compiled addmm after graph pass fuse_bias"
std::string culprit_label(const Finding& finding);
// "blocks.4.0.bn1 (norm_act.py:115)"; empty when neither is known
std::string place_label(const Finding& finding);
// "17: add(float32[33] gapped, 2)"; empty outside the ops suite
std::string sample_label(const Finding& finding);
// "call 37 of those like it, on rank 1, in test_x.py::test_y"; empty outside a running program
std::string occasion_label(const Finding& finding);
// "151", "3.7", "1.2e+06", or "beyond any rounding" at kMaxScore
std::string score_label(double score);
// "bfloat16[8, 16, 7, 7]"
std::string tensor_label(const TensorFacts& tensor);
// "ops 90/90, kernels 61/61"; empty when nothing was counted
std::string coverage_label(const std::map<std::string, Coverage>& coverage);

// "87% of the forward ops ran compiled"; empty when all did, or when they were not counted
std::string compiled_share_label(const CaseResult& result);

// "eager native_batch_norm is wrong at blocks.4.0.bn1 (norm_act.py:115), score 151"
std::string headline(const Finding& finding);

struct Fact {
  std::string label;
  std::vector<std::string> lines;
};
// All that is known of a finding, but for the picture of its errors.
std::vector<Fact> facts_of(const Finding& finding);
// The headline, the facts and the picture.
std::string explain(const Finding& finding);
bool has_finding(const CaseResult& result, Grade grade);
// Upstream's rule fails it, and Assay judged all that the compiled results depend on and passed it.
bool is_false_alarm(const CaseResult& result);

// "linalg_qr is unchecked, as it has no fp64 reference"
std::string headline(const Unchecked& unchecked);
// What the user can do about it.
std::string advice_on(const Unchecked& unchecked);
// What was not judged, and why; empty when everything was.
std::string explain_unchecked(const CaseResult& result);
// Why Assay's verdict and upstream's rule disagree; empty when they do not.
std::string explain_upstream_disagreement(const CaseResult& result);
// The status, the coverage and all of the above.
std::string explain(const CaseResult& result);

}  // namespace assay
