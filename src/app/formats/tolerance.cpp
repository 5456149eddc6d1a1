#include "app/formats/tolerance.h"

#include <algorithm>

namespace assay {
namespace {

struct ToleranceLookup {
  const SuiteConfig& config;
  const CaseKey& key;
  const Settings& settings;

  [[nodiscard]] bool in(const std::string& list) const { return config.lists(key, "tolerance." + list); }
  [[nodiscard]] bool training() const { return key.mode == "training"; }
  [[nodiscard]] bool amp() const { return key.dtype.starts_with("amp"); }
  [[nodiscard]] bool max_autotune() const {
    return settings.compile_mode.starts_with("max-autotune") ||
           std::ranges::any_of(settings.inductor_options, [](const std::string& option) {
             return option == "max_autotune=1" || option == "max_autotune=True";
           });
  }

  [[nodiscard]] UpstreamRule timm() const {
    if (!training()) return {settings.freezing && in("freezing") ? 8e-2 : 1e-3};
    if (in("highest_training")) return {16e-2};
    if (in("even_higher") || (max_autotune() && in("even_higher_max_autotune"))) return {8e-2};
    const bool half_on_xpu = key.dtype == "float16" && key.device == "xpu";
    if (in("higher_training") || (amp() && in("higher_amp")) || (half_on_xpu && in("higher_fp16_xpu"))) {
      return {4e-2};
    }
    return {1e-2};
  }

  [[nodiscard]] UpstreamRule huggingface() const {
    if (training()) {
      return {in("higher_training") || (max_autotune() && in("higher_max_autotune_training")) ? 2e-2 : 1e-2};
    }
    if (key.device == "cpu" && in("higher_inference_cpu")) return {5e-3};
    return {in("higher_inference") ? 4e-3 : 1e-3};
  }

  [[nodiscard]] UpstreamRule torchbench() const {
    if (key.dtype == "float16" || amp()) {
      if (settings.freezing && in("freezing.higher_fp16")) return {1e-2};
      if (settings.freezing && in("freezing.even_higher")) return {8e-2};
      if (in("higher_fp16")) return {1e-2};
      return {in("even_higher") ? 8e-2 : 1e-3};
    }
    if (key.dtype == "bfloat16") {
      if (in("higher_bf16")) return {1e-2};
      if (key.device == "xpu" && in("higher_bf16_xpu")) return {8e-2};
    }
    if (!training() || (key.device != "cuda" && key.device != "xpu")) return {1e-4};
    if (in("cosine")) return {.tolerance = 1e-3, .cosine = true};
    return {in("even_higher") && !in("higher") ? 8e-2 : 1e-3};
  }
};

}  // namespace

UpstreamRule upstream_rule_for(const SuiteConfig& config, const CaseKey& key, const Settings& settings) {
  const ToleranceLookup lookup{config, key, settings};
  UpstreamRule rule = lookup.torchbench();
  if (key.suite == "timm") rule = lookup.timm();
  if (key.suite == "huggingface") rule = lookup.huggingface();
  rule.larger_multiplier = config.lists(key, "require_larger_multiplier_for_smaller_tensor");
  rule.equal_nan = key.dtype != "float32";
  if (lookup.in("use_iou_for_bool_masks")) {
    rule.iou_threshold = config.number(key, "tolerance.iou_thresholds").value_or(0.99);
  }
  return rule;
}

}  // namespace assay
