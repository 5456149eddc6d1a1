#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "app/cli/commands.h"
#include "app/cli/usage.h"
#include "app/exec/execution.h"
#include "app/expect/summary.h"
#include "app/formats/statuses.h"
#include "app/plan/names.h"
#include "app/report/summary.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::cli {
namespace {

constexpr const char* kExecExamples = R"(Examples:
  assay exec --out RUN -- python train.py --their-flags
  assay exec --checks ops --every-call -- pytest tests/
  assay exec -- torchrun --nproc-per-node 2 train.py

The command keeps its own output. Assay's summary follows it, on standard error.
Exit codes: 0 all as expected, 1 an unexpected failure (the command's own too), 2 bad usage, 130 interrupted.)";

struct ExecFlags {
  exec::Options options;
  std::vector<std::string> checks;
  std::string expect;
};

void split_command_line(exec::Options& options) {
  const std::vector<std::string> words = words_after_dashes();
  if (words.empty() || options.command.empty() || options.command.front() != words.front())
    throw UserError("give the command after --, as in: assay exec -- python train.py");
  options.command = words;
  options.flags.assign(command_line().begin() + 1, command_line().end() - std::ssize(words) - 1);
}

int execute_command(ExecFlags flags) {
  exec::Options& options = flags.options;
  split_command_line(options);
  options.settings.checks = plan::checked_checks(flags.checks);
  for (auto& preload : options.settings.preloads) preload = plan::checked_preload(preload);
  const auto expectations =
      flags.expect.empty() ? Expectations() : read_expectations(flags.expect, options.settings.backend);

  const exec::Executed executed = exec::execute(options);
  const TriagedRun run(executed.folder);
  std::cerr << '\n';
  write_summary(std::cerr, run, false);
  const Gate gate = sort_cases(run, expectations);
  if (!flags.expect.empty()) std::cerr << '\n' << printable(gate_summary(gate));
  if (executed.was_interrupted) return kExitInterrupted;
  const bool as_expected = flags.expect.empty() ? !is_failing(run.cases.front().status) : gate.passes();
  return as_expected ? kExitAsExpected : kExitUnexpectedFailure;
}

}  // namespace

void add_exec(CLI::App& app, int& exit_code) {
  const auto flags = std::make_shared<ExecFlags>();
  exec::Options& options = flags->options;
  CLI::App& command = *app.add_subcommand("exec", "Audit a script, a server or a test suite while it runs");
  const auto add = [&command](const char* flag, const char* kind, auto& value, const char* help) {
    return command.add_option(flag, value, help)->type_name(kind)->allow_extra_args(false);
  };
  add("-o,--out", "RUN", options.out, "The folder to fill (default: a new one in ./assay-runs)");
  add("--preload", "FILE.py|MODULE", options.settings.preloads, "Import it in each process, after PyTorch");
  add("--checks", "LIST", flags->checks, "ops, kernels, rewrites, program (default all)");
  add("--expect", "FILE", flags->expect, "Expected statuses or known issues, which set the exit code");
  command.add_flag("--every-call", options.every_call, "Judge every call, not a sample");
  add("--reports", "DIR", options.reports, "")->group("");
  command.add_option("COMMAND", options.command, "After --: the program to run, with its arguments");
  command.footer(kExecExamples);
  command.callback([flags, &exit_code] { exit_code = execute_command(*flags); });
}

}  // namespace assay::cli
