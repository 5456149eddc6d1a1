#include "app/report/commands.h"

#include <fmt/format.h>

#include "app/formats/scenario.h"
#include "app/text/quote.h"
#include "core/explain/explain.h"

namespace assay {

std::vector<std::string> rerun_arguments(const CaseKey& key, const Settings& settings) {
  const Settings usual;
  std::vector<std::string> words{model_label(key)};
  const auto option = [&](const char* flag, const auto& value, const auto& unless) {
    if (value != unless) words.insert(words.end(), {flag, fmt::format("{}", value)});
  };
  const auto flag = [&](const char* name, bool is_set) {
    if (is_set) words.emplace_back(name);
  };
  if (key.dtype != kUnknown) option("--dtype", key.dtype, kDtypeAsBuilt);
  option("--mode", key.mode, kUnknown);
  option("-d", key.device, kUnknown);
  option("--backend", settings.backend, usual.backend);
  option("--weights", settings.weights, usual.weights);
  option("--batch-size", settings.batch_size, usual.batch_size);
  if (settings.checks != usual.checks)
    option("--checks", fmt::format("{}", fmt::join(settings.checks, ",")), "");
  option("--seed", settings.seed, usual.seed);
  option("--seeds", settings.seeds, usual.seeds);
  option("--oracle", settings.oracle, usual.oracle);
  option("--optimizer", settings.optimizer, usual.optimizer);
  option("--torchbench-dir", settings.torchbench_dir, usual.torchbench_dir);
  option("--compile-mode", settings.compile_mode, usual.compile_mode);
  option("--dynamic", settings.dynamic, usual.dynamic);
  flag("--channels-last", settings.channels_last);
  flag("--tf32", settings.tf32);
  flag("--freezing", settings.freezing);
  flag("--cudagraphs", settings.cudagraphs);
  flag("--fullgraph", settings.fullgraph);
  for (const std::string& setting : settings.inductor_options) option("--inductor-option", setting, "");
  for (const std::string& preload : settings.preloads) option("--preload", preload, "");
  return words;
}

std::string rerun_command(const Store& store, const CaseKey& key) {
  return "assay run " + text::shell_join(rerun_arguments(key, store.settings(key)));
}

std::string rerun_failures_command(const Store& store) {
  return text::shell_join({"assay", "run", "--failed-in", store.folder().string()});
}

std::string explain_command(const Store& store, const std::string& cause_or_model) {
  return text::shell_join({"assay", "explain", store.folder().string(), cause_or_model});
}

std::string repro_command(const Store& store, const Cause& cause) {
  if (!cause.has_findings()) return "";
  return text::shell_join(
      {"assay", "repro", store.folder().string(), cause.id, "--out", "repro-" + cause.id});
}

}  // namespace assay
