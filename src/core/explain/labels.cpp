#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/explain/explain.h"

namespace assay {
namespace {

// Ops and kernels are where faults are expected, so only the other stages are named.
std::string stage_suffix(const Finding& finding) {
  switch (finding.stage) {
    case Stage::kDynamo:
      return " as traced by Dynamo";
    case Stage::kAot:
      return " after AOTAutograd";
    case Stage::kGraphPass:
      return finding.pass.empty() ? " after the graph passes" : " after graph pass " + finding.pass;
    case Stage::kProgram:
      return finding.ops.empty() ? "" : " in the whole program";
    case Stage::kOp:
    case Stage::kKernel:
      break;
  }
  return "";
}

std::string label_with_dtype(const CaseKey& key, const std::string& dtype) {
  std::string label = model_label(key);
  for (const std::string* part : {&dtype, &key.mode, &key.device}) {
    if (!part->empty()) label.append(" ").append(*part);  // an imported case may lack any of them
  }
  return label;
}

}  // namespace

std::string count_label(std::int64_t count) {
  std::string digits = std::to_string(count);
  const std::size_t sign = count < 0 ? 1 : 0;
  for (std::size_t end = digits.size(); end > 3 + sign; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count_label(count), noun, count == 1 ? "" : "s");
}

std::string in_words(std::span<const std::string> items, std::string_view conjunction) {
  if (items.size() < 2) return items.empty() ? "" : items.front();
  return fmt::format("{} {} {}", fmt::join(items.first(items.size() - 1), ", "), conjunction, items.back());
}

std::string first_few(std::vector<std::string> items, std::size_t most, std::string_view conjunction) {
  if (items.size() > most + 1) {
    items[most] = count_label(static_cast<std::int64_t>(items.size() - most)) + " more";
    items.resize(most + 1);
  }
  return in_words(items, conjunction);
}

const std::string& shown_dtype(const CaseResult& result) {
  return result.key.dtype == kDtypeAsBuilt && !result.built_dtype.empty() ? result.built_dtype
                                                                          : result.key.dtype;
}

std::string model_label(const CaseKey& key) {
  if (key.suite == kOpsSuite) return "op:" + key.model;
  return key.suite == "file" || key.suite.empty() ? key.model : key.suite + ":" + key.model;
}

std::string case_label(const CaseKey& key) { return label_with_dtype(key, key.dtype); }
std::string case_label(const CaseResult& result) { return label_with_dtype(result.key, shown_dtype(result)); }

std::string short_op_name(const std::string& op) {
  constexpr std::string_view kAten = "aten.";
  return op.starts_with(kAten) ? op.substr(kAten.size()) : op;
}

std::string culprit_label(const Finding& finding) {
  const char* unnamed = finding.stage == Stage::kKernel ? "kernel" : "program";
  return fmt::format("{} {}{}", finding.side == Side::kEager ? "eager" : "compiled",
                     finding.ops.empty() ? unnamed : short_op_name(finding.ops.front()),
                     stage_suffix(finding));
}

std::string place_label(const Finding& finding) {
  if (finding.module.empty() || finding.source.empty()) return finding.module + finding.source;
  return fmt::format("{} ({})", finding.module, finding.source);
}

std::string sample_label(const Finding& finding) {
  return finding.sample < 0 ? "" : fmt::format("{}: {}", finding.sample, finding.variation);
}

std::string occasion_label(const Finding& finding) {
  std::vector<std::string> parts;
  if (finding.call > 0) parts.push_back(fmt::format("call {} of those like it", count_label(finding.call)));
  if (finding.rank >= 0) parts.push_back(fmt::format("on rank {}", finding.rank));
  if (!finding.test.empty()) parts.push_back("in " + finding.test);
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string score_label(double score) {
  if (score >= kMaxScore) return "beyond any rounding";
  if (score >= 1e6) return fmt::format("{:.1e}", score);
  return score >= 10 ? count_label(std::llround(score)) : fmt::format("{:.1f}", score);
}

std::string tensor_label(const TensorFacts& tensor) {
  return fmt::format("{}[{}]", tensor.dtype, fmt::join(tensor.shape, ", "));
}

std::string compiled_share_label(const CaseResult& result) {
  const auto counter = [&](const char* name) {
    const auto found = result.counters.find(name);
    return found == result.counters.end() ? 0 : found->second;
  };
  const std::int64_t all = counter("forward_ops");
  const std::int64_t eager = std::min(counter("forward_ops_left_eager"), all);
  return eager == 0 ? "" : fmt::format("{}% of the forward ops ran compiled", 100 * (all - eager) / all);
}

std::string coverage_label(const std::map<std::string, Coverage>& coverage) {
  std::vector<std::string> parts;
  for (const char* check : {"ops", "kernels", "rewrites", "program"}) {
    const auto found = coverage.find(check);
    if (found == coverage.end() || found->second.total == 0) continue;
    parts.push_back(
        fmt::format("{} {}/{}", check, count_label(found->second.judged), count_label(found->second.total)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace assay
