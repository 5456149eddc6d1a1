#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/usage.h"
#include "app/upstream/session.h"

namespace assay::cli {

void add_upstream(CLI::App& app, int& exit_code) {
  CLI::App* command =
      app.add_subcommand("upstream", "Run a command of PyTorch's accuracy harness through Assay");
  // The flags follow argparse's rules, not CLI11's, so they are taken as typed.
  command->prefix_command()->set_help_flag();
  command->callback([&exit_code] {
    const std::vector<std::string> words(command_line().begin() + 1, command_line().end());
    if (std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0) {
      std::cout << upstream::usage();
    } else if (!upstream::run_request(upstream::parse_request(words))) {
      exit_code = kExitUnexpectedFailure;
    }
  });
}

}  // namespace assay::cli
