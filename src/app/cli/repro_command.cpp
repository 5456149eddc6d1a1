#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "app/cli/commands.h"
#include "app/platform/interrupt.h"
#include "app/repro/reproduce.h"
#include "app/text/arguments.h"
#include "app/text/quote.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::cli {
namespace {

struct ReproArguments {
  std::string run;
  std::string cause;
  std::string out;
  std::vector<std::string> variables;
  repro::Options options;
};

const Cause& only_cause_of(const TriagedRun& run) {
  constexpr std::size_t kMostListed = 7;
  if (run.causes.size() == 1) return run.causes.front();
  if (run.causes.empty()) throw UserError("this run has no causes");
  std::vector<std::string> ids;
  for (const Cause& cause : run.causes) ids.push_back(cause.id);
  throw UserError("name one of this run's causes: " + first_few(ids, kMostListed, "or"));
}

void execute_repro(ReproArguments arguments) {
  platform::catch_interrupts();
  const TriagedRun run(arguments.run);
  const Cause& cause =
      arguments.cause.empty() ? only_cause_of(run) : cause_named(run.causes, arguments.cause);
  arguments.options.out = arguments.out.empty() ? "repro-" + cause.id : arguments.out;
  arguments.options.variables = text::parse_variables(arguments.variables);
  arguments.options.outlasts_interrupt = true;
  const repro::Reproducer made = repro::reproduce(run, cause, arguments.options, std::cout);
  std::cout << fmt::format("  {}\nVerified a reproducer ({}). Run it with:\n  {}\n", made.symptom,
                           made.summary, text::shell_join({made.python.string(), made.script.string()}));
}

}  // namespace

void add_repro(CLI::App& app, int& /*exit_code*/) {
  const auto arguments = std::make_shared<ReproArguments>();
  CLI::App& command =
      *app.add_subcommand("repro", "Reduce a cause to a short script that needs only PyTorch");
  command.add_option("RUN", arguments->run, "A run's folder")->required();
  command.add_option("CAUSE", arguments->cause,
                     "A cause's id, or the start of one (default: the run's only cause)");
  command.add_option("--out", arguments->out, "Where to write repro.py and its inputs (default repro-CAUSE)")
      ->type_name("DIR");
  command.add_option("--python", arguments->options.python, "The interpreter to use (default: the run's)")
      ->type_name("PATH");
  command.add_option("--env", arguments->variables, "Set a variable, here and in the script")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  command
      .add_option("--tries", arguments->options.tries, "Compilations to spend on dropping ops (default 24)")
      ->type_name("N")
      ->check(CLI::NonNegativeNumber);
  command
      .add_option("--timeout", arguments->options.timeout_seconds,
                  "Seconds to search before verifying the smallest failure so far (default 600)")
      ->type_name("S")
      ->check(CLI::PositiveNumber);
  command.add_flag("-v,--verbose", arguments->options.verbose, "Show every try");
  command.footer(R"(This imports the preloads that the run names, and if need be its model file.
Ctrl-C ends the search as --timeout does.

Examples:
  assay repro RUN C48 --out DIR && python DIR/repro.py

Exit codes: 0 a reproducer was written and seen to fail, 2 none could be verified.)");
  command.callback([arguments] { execute_repro(*arguments); });
}

}  // namespace assay::cli
