#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "app/cli/commands.h"
#include "app/cli/usage.h"
#include "app/diff/history.h"

namespace assay::cli {

void add_history(CLI::App& app, int& /*exit_code*/) {
  struct Options {
    std::vector<std::string> runs;
    std::string format;
    bool all = false;
  };
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("history", "Follow each case across runs, and find the flaky ones");
  command->add_option("RUN", options->runs, "Runs, oldest first")->required();
  add_format_flag(*command, options->format, {"text", "json", "markdown"});
  command->add_flag("--all", options->all, "List the cases that always passed too");
  command->callback([options] {
    write_history(std::cout, history_of({options->runs.begin(), options->runs.end()}), options->format,
                  options->all);
  });
}

}  // namespace assay::cli
