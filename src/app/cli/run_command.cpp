#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <memory>

#include "app/cli/commands.h"
#include "app/cli/run_flags.h"
#include "app/cli/usage.h"
#include "app/expect/summary.h"
#include "app/formats/statuses.h"
#include "app/platform/system.h"
#include "app/report/summary.h"
#include "app/run/identity.h"
#include "app/run/op_names.h"
#include "app/text/quote.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::cli {
namespace {

constexpr const char* kRunExamples = R"(Examples:
  assay run timm:resnet18 torchbench:mobilenet_v2 --dtype float32,amp_bf16 --mode all --out RUN
  assay run my_model.py:build -d cuda --preload my_backend.py --backend my_backend
  assay run --suite timm -k resnet -x 152 --weights random --expect expected.csv --out RUN
  assay run --suite llm --size small --dtype bfloat16 --quantize int8
  assay run --suite ops -k pool --dtype float32,int32 --effort 200
  assay run --suite fuzz --programs 500 --seed 1000
  assay run --resume --out RUN
  assay run --failed-in RUN --out AGAIN

Exit codes: 0 all as expected, 1 an unexpected failure, 2 bad usage or input, 130 interrupted.)";

// `--resume --out RUN` with no selection means the arguments that RUN was started with, then those given now.
RunFlags with_recorded_arguments(const RunFlags& typed) {
  const Store store = Store::open(typed.options.out);
  if (store.info().command != "run") {
    throw UserError(
        fmt::format("cannot resume {}: `assay {}` made it", store.folder().string(), store.info().command));
  }
  auto arguments = store.info().arguments;
  std::cout << "Resuming assay run " << text::shell_join(arguments) << '\n';
  arguments.insert(arguments.end(), typed.options.arguments.begin(), typed.options.arguments.end());
  RunFlags flags;
  CLI::App command("", "run");
  add_run_flags(command, flags);
  parse(command, arguments);
  flags.options.arguments = arguments;
  return flags;
}

void warn_of_other_settings(const run::RunOptions& options) {
  const Store earlier = Store::open(options.selection.failed_in);
  if (earlier.info().command != "run") return;
  const auto difference = run::settings_difference(earlier.info().settings, options.settings);
  if (difference.empty()) return;
  std::cout << fmt::format("Note: --failed-in takes the cases of {} but not its settings: {}\n",
                           options.selection.failed_in, difference);
}

int execute_run(RunFlags flags) {
  flags.options.arguments.assign(std::ranges::find(command_line(), "run") + 1, command_line().end());
  run::check_out_folder(flags.options);
  if (flags.options.resume && flags.options.selection.names_nothing()) flags = with_recorded_arguments(flags);
  check_run_flags(flags);
  const run::RunOptions& options = flags.options;
  const auto expectations =
      flags.expect.empty() ? Expectations() : read_expectations(flags.expect, options.settings.backend);
  auto plan = plan::make_plan(options.selection, options.settings, [&] {
    return run::installed_op_names(options.engine, options.settings.preloads);
  });
  if (!options.selection.failed_in.empty()) warn_of_other_settings(options);

  const auto finished = flags.executor == "slurm" ? cluster::run_on_slurm(options, flags.slurm, plan)
                                                  : run::run_here(options, std::move(plan));
  const TriagedRun run(finished.folder);
  std::cout << '\n';
  write_summary(std::cout, run, platform::terminal_has_colour());
  const Gate gate = sort_cases(run, expectations);
  const bool as_expected =
      flags.expect.empty() ? std::ranges::none_of(run.cases, is_failing, &CaseResult::status) : gate.passes();
  if (!flags.expect.empty()) std::cout << '\n' << printable(gate_summary(gate));
  if (!finished.mistake.empty()) throw UserError(finished.mistake);
  return as_expected ? kExitAsExpected : kExitUnexpectedFailure;
}

}  // namespace

void add_run(CLI::App& app, int& exit_code) {
  auto* command = app.add_subcommand("run", "Audit models op by op and kernel by kernel");
  auto flags = std::make_shared<RunFlags>();
  add_run_flags(*command, *flags);
  command->footer(kRunExamples);
  command->callback([flags, &exit_code] { exit_code = execute_run(*flags); });
}

}  // namespace assay::cli
