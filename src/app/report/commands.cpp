#include "app/report/commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "app/formats/scenario.h"
#include "app/text/arguments.h"
#include "app/text/quote.h"
#include "core/explain/explain.h"

namespace assay {

namespace {

class RunCommandLine {
 public:
  explicit RunCommandLine(const char* command = "run") : words_{"assay", command} {}

  void add(std::string word) { words_.push_back(std::move(word)); }

  void option(const char* flag, const auto& value, const auto& unless) {
    if (value != unless) words_.insert(words_.end(), {flag, fmt::format("{}", value)});
  }

  void add_settings(const Settings& settings) {
    const Settings usual;
    option("--backend", settings.backend, usual.backend);
    option("--weights", settings.weights, usual.weights);
    option("--size", settings.size, usual.size);
    option("--quantize", settings.quantize, usual.quantize);
    option("--batch-size", settings.batch_size, usual.batch_size);
    if (settings.checks != usual.checks)
      option("--checks", fmt::format("{}", fmt::join(settings.checks, ",")), "");
    option("--seed", settings.seed, usual.seed);
    option("--seeds", settings.seeds, usual.seeds);
    option("--effort", settings.effort, usual.effort);
    option("--sample", fmt::format("{}", fmt::join(settings.samples, ",")), "");
    option("--oracle", settings.oracle, usual.oracle);
    option("--optimizer", settings.optimizer, usual.optimizer);
    option("--iterations", settings.iterations, usual.iterations);
    option("--torchbench", settings.torchbench_dir, usual.torchbench_dir);
    option("--compile-mode", settings.compile_mode, usual.compile_mode);
    option("--dynamic", settings.dynamic, usual.dynamic);
    option("--export", settings.export_mode, usual.export_mode);
    for (const auto& [flag, is_set] : {std::pair{"--channels-last", settings.channels_last},
                                       {"--eval-mode", settings.eval_mode},
                                       {"--train-mode", settings.train_mode},
                                       {"--tf32", settings.tf32},
                                       {"--freezing", settings.freezing},
                                       {"--cudagraphs", settings.cudagraphs},
                                       {"--fullgraph", settings.fullgraph},
                                       {"--large", settings.large}}) {
      if (is_set) add(flag);
    }
    for (const std::string& setting : settings.inductor_options) option("--inductor-option", setting, "");
    for (const std::string& preload : settings.preloads) option("--preload", preload, "");
  }

  // These choose the stack rather than the case, so only the run's own arguments have them.
  void add_stack(const std::vector<std::string>& arguments) {
    for (const char* flag : {"--env", "--python"}) {
      for (const std::string& value : text::values_of(arguments, flag)) option(flag, value, "");
    }
  }

  [[nodiscard]] std::string joined() const { return text::shell_join(words_); }

 private:
  std::vector<std::string> words_;
};

}  // namespace

std::string rerun_command(const Store& store, const CaseKey& key, const Finding* finding) {
  if (key.suite == kExecSuite) {
    RunCommandLine command("exec");
    command.add_settings(store.settings(key));
    if (std::ranges::count(store.info().arguments, "--every-call") > 0) command.add("--every-call");
    return fmt::format("{} -- {}", command.joined(), key.model);  // which is quoted already
  }
  RunCommandLine command;
  command.add(key.suite == kUnknown ? key.model : model_label(key));
  if (key.dtype != kUnknown) command.option("--dtype", key.dtype, kDtypeAsBuilt);
  command.option("--mode", key.mode, kUnknown);
  command.option("-d", key.device, kUnknown);
  Settings settings = store.settings(key);
  if (finding != nullptr && finding->sample >= 0) {
    settings.samples = {finding->sample};
    settings.effort = Settings().effort;
    settings.seed = finding->seed;
    settings.seeds = 1;
  }
  command.add_settings(settings);
  command.add_stack(store.info().arguments);
  return command.joined();
}

std::string rerun_failures_command(const Store& store, const std::string& device) {
  RunCommandLine command;
  command.option("--failed-in", store.folder().string(), "");
  command.option("-d", device, kUnknown);
  command.add_settings(store.info().settings);
  command.add_stack(store.info().arguments);
  return command.joined();
}

std::string resume_command(const Store& store) {
  return text::shell_join({"assay", "run", "--resume", "--out", store.folder().string()});
}

std::string explain_command(const Store& store, const std::string& cause_or_model) {
  return text::shell_join({"assay", "explain", store.folder().string(), cause_or_model});
}

std::string repro_command(const Store& store, const Cause& cause) {
  if (!cause.can_be_reproduced()) return "";
  return text::shell_join(
      {"assay", "repro", store.folder().string(), cause.id, "--out", "repro-" + cause.id});
}

std::string plain_program_commands(const Store& store, const CaseResult& result) {
  const auto folder = store.resolve(result.evidence_dir);
  if (result.key.suite != kFuzzSuite || result.evidence_dir.empty() || !folder) return "";
  std::set<std::string> files;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(*folder, unreadable)) {
    if (entry.path().extension() == ".py") files.insert(entry.path().filename().string());
  }
  if (files.size() > 1) files.erase("program.py");
  std::vector<std::string> commands;
  for (const std::string& file : files) {
    std::vector<std::string> words{"python", (store.folder() / result.evidence_dir / file).string()};
    if (result.key.device != "cpu") words.push_back(result.key.device);
    commands.push_back(text::shell_join(words));
  }
  return fmt::format("{}", fmt::join(commands, "; "));
}

}  // namespace assay
