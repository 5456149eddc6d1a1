#include "app/cli/run_flags.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>

#include "app/plan/names.h"
#include "app/platform/system.h"
#include "app/run/secrets.h"
#include "app/run/stored_code.h"
#include "app/text/arguments.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::cli {
namespace {

// Adds flags under one heading of the help. A flag given twice takes its last value, unless it is repeatable.
class FlagGroup {
 public:
  FlagGroup(CLI::App& command, std::string heading) : command_(command), heading_(std::move(heading)) {}

  template <typename Value>
  CLI::Option* value(const std::string& names, const std::string& shown, Value& value,
                     const std::string& help) {
    return command_.add_option(names, value, help)->type_name(shown)->group(heading_)->take_last();
  }

  template <typename Value>
  CLI::Option* repeatable(const std::string& names, const std::string& shown, std::vector<Value>& values,
                          const std::string& help) {
    return command_.add_option(names, values, help)
        ->type_name(shown)
        ->group(heading_)
        ->allow_extra_args(false);
  }

  void toggle(const std::string& name, bool& value, const std::string& help) {
    command_.add_flag(name, value, help)->group(heading_);
  }

 private:
  CLI::App& command_;
  std::string heading_;
};

CLI::Validator at_least(double lowest) {
  const auto check = [lowest](const std::string& typed) {
    double number = 0;
    const bool valid = CLI::detail::lexical_cast(typed, number) && number >= lowest;
    return valid ? std::string() : fmt::format("'{}' is not a number of at least {}", typed, lowest);
  };
  return {check, ""};
}

void add_selection_flags(CLI::App& command, plan::Selection& selection) {
  command.add_option(
      "MODEL", selection.models,
      "timm:NAME, torchbench:NAME, huggingface:NAME, llm:NAME, op:NAME, fuzz:N or FILE.py[:BUILDER]");
  FlagGroup group(command, "Cases");
  group.repeatable("--suite", "LIST", selection.suites,
                   "timm, torchbench, huggingface, llm, ops or fuzz: all of its models");
  group.repeatable("--list", "FILE", selection.list_files, "The models in this file, one a line");
  group.repeatable("-k,--filter", "REGEX", selection.include, "Only models whose names match");
  group.repeatable("-x,--exclude", "REGEX", selection.exclude, "No models whose names match");
  group.repeatable(
      "--dtype", "LIST", selection.dtypes,
      "float32, float16, bfloat16, amp_bf16, amp_fp16 or all; for ops also int32, bool, complex64, ...");
  group.repeatable("--mode", "LIST", selection.modes, "inference (default), training or all");
  group.value("--failed-in", "RUN", selection.failed_in, "The cases that failed in that run");
  group.value("--suite-config", "DIR", selection.suite_config, "Upstream's lists, skips and tolerances");
}

void add_scenario_flags(CLI::App& command, RunFlags& flags) {
  Settings& settings = flags.options.settings;
  FlagGroup step(command, "The model and its step");
  step.value("--batch-size", "N", settings.batch_size, "Default: the suite's own")->check(at_least(1));
  step.value("--weights", "KIND", settings.weights, "pretrained (default) or random");
  step.value("--size", "SIZE", settings.size, "Of an LLM: small, wide (real widths, few layers) or full");
  step.value("--quantize", "RECIPE", settings.quantize, "With torchao: int8, int8wo, int4, fp8 or fp8wo");
  step.value("--torchbench,--torchbench-dir", "DIR", settings.torchbench_dir,
             "A TorchBench checkout, for the models that need one");
  step.value("--optimizer", "NAME", settings.optimizer, "sgd or adam: training also takes a step with it");
  step.value("--iterations", "N", settings.iterations, "Steps in each execution (default 1)")
      ->check(at_least(1));
  step.toggle("--channels-last", settings.channels_last, "Lay out the model and its inputs as NHWC");
  step.toggle("--eval-mode", settings.eval_mode, "Keep the module in eval mode while training");
  step.toggle("--train-mode", settings.train_mode, "Train in train mode, whatever the suite or builder does");
  step.toggle("--tf32", settings.tf32, "Allow TF32 in matrix products and convolutions");

  FlagGroup compiler(command, "The compiler");
  compiler.value("--backend", "NAME", settings.backend,
                 "Any registered torch.compile backend (default inductor)");
  compiler.repeatable("-c,--inductor-option", "KEY=VALUE", settings.inductor_options,
                      "Set an Inductor option");
  compiler.value("--compile-mode", "MODE", settings.compile_mode,
                 "torch.compile's mode, such as max-autotune");
  compiler.value("--dynamic", "SIZES", settings.dynamic, "batch or all: the sizes to compile as dynamic");
  compiler.value("--export", "HOW", settings.export_mode,
                 "export or aot_inductor, in place of torch.compile");
  compiler.toggle("--freezing", settings.freezing, "Let Inductor freeze weights in inference");
  compiler.toggle("--cudagraphs", settings.cudagraphs, "Let Inductor use CUDA graphs");
  compiler.toggle("--fullgraph", settings.fullgraph, "Make a graph break an error");

  FlagGroup audit(command, "The audit");
  audit.repeatable("--checks", "LIST", flags.checks, "ops, kernels, rewrites, program (default all)");
  audit.value("--seeds", "N", settings.seeds, "How many seeds to try (default 1)")->check(at_least(1));
  audit.value("--seed", "N", settings.seed, "The first seed, or the first generated program (default 0)")
      ->check(at_least(0));
  audit.value("--oracle", "WHERE", settings.oracle, "auto, or cpu to keep the fp64 reference off the device");

  FlagGroup ops(command, "The ops suite");
  ops.value("--effort", "N", settings.effort, "Samples in each case (default 100)")->check(at_least(1));
  ops.repeatable("--sample", "LIST", settings.samples, "Only the samples with these numbers")
      ->delimiter(',')
      ->check(at_least(0));
  ops.toggle("--large", settings.large, "Also samples with more than 2^31 and 2^32 elements");

  plan::Selection& selection = flags.options.selection;
  FlagGroup fuzz(command, "The fuzz suite");
  fuzz.value("--programs", "N", selection.programs, "How many, from --seed on (default 100)")
      ->check(at_least(1));
  fuzz.value("--minutes", "M", selection.minutes, "Go on to further programs for about that long")
      ->check(at_least(0.001));
}

void add_running_flags(CLI::App& command, RunFlags& flags) {
  run::EngineOptions& engine = flags.options.engine;
  FlagGroup running(command, "Running");
  running.value("-o,--out", "RUN", flags.options.out,
                "The folder to fill (default: a new one in ./assay-runs)");
  running.toggle("--resume", flags.options.resume, "Run only what --out has not finished");
  running.value("--expect", "FILE", flags.expect,
                "Expected statuses or known issues, which set the exit code");
  running.value("-j,--jobs", "N", engine.jobs, "Cases at once (default: one a core)")->check(at_least(1));
  running.value("--timeout", "S", engine.timeout_seconds, "Seconds for each case (default 2000)")
      ->check(at_least(0.001));
  running
      .repeatable("--device-index", "LIST", engine.device_indices, "Among the visible devices (default all)")
      ->delimiter(',')
      ->check(at_least(0));
  running.value("--launcher", "HOW", flags.launcher, "fork (default where it works) or spawn");
  running.value("--cache-dir", "DIR", engine.cache_dir, "Where to keep compiled code (default ~/.cache)");
  running.toggle("--cold", engine.cold, "Start from empty caches, and discard them");

  FlagGroup cluster(command, "Several machines");
  cluster.value("--shard", "I/N", flags.shard, "Run only the Ith of N even parts, counted from 1");
  cluster.value("--executor", "NAME", flags.executor, "local (default) or slurm");
  cluster.value("--shards", "N", flags.slurm.shards, "Jobs to split the run into under Slurm (default 4)")
      ->check(at_least(1));
  cluster.repeatable("--sbatch", "ARG", flags.slurm.sbatch_arguments,
                     "Passed to sbatch, as in --sbatch=--gpus=1");
  FlagGroup(command, "").repeatable("--done-in", "RUN", flags.options.done_elsewhere, "");
}

// A value that a stored command line withheld must come again, from --env or the environment.
platform::Variables checked_variables(const std::vector<std::string>& assignments) {
  platform::Variables variables = text::parse_variables(assignments);
  for (auto& [name, value] : variables) {
    if (!run::is_withheld(value)) continue;
    if (run::recorded_value(name, platform::environment_variable(name)) != value) {
      throw UserError(
          fmt::format("the run does not record the value of {0}: give it again as --env {0}=VALUE", name));
    }
    value = platform::environment_variable(name);
  }
  return variables;
}

void check_device(run::RunOptions& options) {
  std::string& device = options.selection.device;
  device = lowercase(trimmed(device));
  std::string type;
  if (int index = 0; RE2::FullMatch(device, R"((\w+):(\d+))", &type, &index)) {
    if (!options.engine.device_indices.empty())
      throw UserError("give the device's index in -d or in --device-index, not in both");
    options.engine.device_indices = {index};
    device = type;
  }
}

void check_settings(Settings& settings) {
  const auto check_choice = [](const char* kind, std::string& typed, const std::vector<std::string>& valid) {
    if (!typed.empty()) typed = plan::checked_name(kind, typed, valid);
  };
  settings.weights = plan::checked_name("kind of weights", settings.weights, {"pretrained", "random"});
  settings.oracle = plan::checked_name("oracle", settings.oracle, {"auto", "cpu"});
  check_choice("size", settings.size, {"small", "wide", "full"});
  check_choice("recipe for --quantize", settings.quantize, {"int8", "int8wo", "int4", "fp8", "fp8wo"});
  check_choice("optimizer", settings.optimizer, {"sgd", "adam"});
  check_choice("choice for --dynamic", settings.dynamic, {"batch", "all"});
  check_choice("choice for --export", settings.export_mode, {"export", "aot_inductor"});
  if (settings.eval_mode && settings.train_mode)
    throw UserError("give --eval-mode or --train-mode, not both");
  for (auto& preload : settings.preloads) preload = plan::checked_preload(preload);
  for (const auto& option : settings.inductor_options) {
    if (option.find('=') == std::string::npos) {
      throw UserError(fmt::format("--inductor-option takes KEY=VALUE, not '{}'", option));
    }
  }
  if (settings.torchbench_dir.empty()) return;
  if (!std::filesystem::is_directory(settings.torchbench_dir)) {
    throw UserError(fmt::format("--torchbench {} is not a folder", settings.torchbench_dir));
  }
  settings.torchbench_dir = std::filesystem::absolute(settings.torchbench_dir).string();
}

}  // namespace

void add_stack_flags(CLI::App& command, RunFlags& flags) {
  FlagGroup stack(command, "The stack under test");
  stack.value("-d,--device", "DEVICE", flags.options.selection.device, "cpu, cuda, xpu, ...");
  stack.value("--python", "PATH", flags.options.engine.python,
              "The interpreter that has the PyTorch to test");
  stack.repeatable("--preload", "FILE.py|MODULE", flags.options.settings.preloads,
                   "Import it in each worker first");
  stack.repeatable("--env", "NAME=VALUE", flags.variables, "Set a variable in each worker");
}

void add_run_flags(CLI::App& command, RunFlags& flags) {
  add_selection_flags(command, flags.options.selection);
  add_stack_flags(command, flags);
  add_scenario_flags(command, flags);
  add_running_flags(command, flags);
}

void check_run_flags(RunFlags& flags) {
  run::RunOptions& options = flags.options;
  check_device(options);
  check_settings(options.settings);
  options.settings.checks = plan::checked_checks(flags.checks);
  options.engine.variables = checked_variables(flags.variables);
  options.engine.spawn = plan::checked_name("launcher", flags.launcher, {"fork", "spawn"}) == "spawn";
  options.shard = plan::parse_shard(flags.shard);
  flags.executor = plan::checked_name("executor", flags.executor, {"local", "slurm"});
  if (flags.executor == "local" && (flags.slurm.shards > 0 || !flags.slurm.sbatch_arguments.empty())) {
    throw UserError("--shards and --sbatch need --executor slurm; one part of a run is --shard I/N");
  }
  if (std::ranges::any_of(flags.slurm.sbatch_arguments, run::holds_a_secret)) {
    throw UserError("the run records --sbatch as typed: give a token or password with --env NAME=VALUE");
  }
  run::refuse_stored_code(flags.slurm.sbatch_arguments);
  if (flags.executor == "slurm" && options.shard.count > 1) {
    throw UserError("--executor slurm splits the run itself: give --shards N in place of --shard");
  }
}

}  // namespace assay::cli
