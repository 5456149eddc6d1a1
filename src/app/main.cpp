#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/usage.h"
#include "app/platform/interrupt.h"
#include "core/user_error.h"

namespace {

namespace cli = assay::cli;

constexpr const char* kExamples = R"(Examples:
  assay run timm:resnet18 --dtype float32,amp_bf16 --mode all --out RUN
  assay run my_model.py -d cuda --out RUN
  assay exec --out RUN -- python train.py
  assay explain RUN
  assay repro RUN CAUSE --out DIR
  assay diff LAST_NIGHT TONIGHT

`assay COMMAND --help` describes one command.
Exit codes: 0 all as expected, 1 an unexpected failure, 2 bad usage or input.)";

int dispatch() {
  CLI::App app("Finds the op, kernel or graph pass that makes a PyTorch stack compute wrong numbers.",
               "assay");
  app.set_version_flag("--version", "assay " ASSAY_VERSION);
  app.require_subcommand(1);
  int exit_code = assay::kExitAsExpected;
  for (const auto add : {cli::add_run, cli::add_exec, cli::add_report, cli::add_explain, cli::add_repro,
                         cli::add_bisect, cli::add_diff, cli::add_history, cli::add_import, cli::add_merge,
                         cli::add_upstream, cli::add_compare, cli::add_env}) {
    add(app, exit_code);
  }
  cli::hide_positional_types(app);
  app.footer(kExamples);  // after the commands, which would inherit it
  try {
    cli::parse(app, cli::command_line());
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  }
  return exit_code;
}

void complain(std::string message) {
  std::ranges::replace(message, '\n', ' ');
  std::fflush(stdout);
  std::fprintf(stderr, "assay: %s\n", message.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    std::vector<std::string>& words = cli::command_line();
    words.assign(argv + 1, argv + argc);
    if (!words.empty() && words.front() == "help") {
      words.erase(words.begin());
      words.emplace_back("--help");
    }
    const int exit_code = dispatch();
    if (!std::cout.flush() || std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      throw assay::UserError("could not write everything to standard output");
    }
    return exit_code;
  } catch (const assay::platform::Interrupted& interrupted) {
    complain(interrupted.what());
    return assay::kExitInterrupted;
  } catch (const std::exception& error) {
    complain(error.what());
    return assay::kExitBadInput;
  }
}
