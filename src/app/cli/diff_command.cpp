#include <CLI/CLI.hpp>
#include <future>
#include <iostream>
#include <memory>

#include "app/cli/commands.h"
#include "app/cli/usage.h"
#include "app/diff/diff.h"

namespace assay::cli {

void add_diff(CLI::App& app, int& exit_code) {
  struct Options {
    std::string old_run;
    std::string new_run;
    std::string format;
  };
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("diff", "Show what changed from one run to another");
  command->add_option("OLD", options->old_run, "The earlier run")->required();
  command->add_option("NEW", options->new_run, "The later run")->required();
  add_format_flag(*command, options->format, {"text", "json", "markdown"});
  command->footer("Exits with code 1 if a case is newly failing, failing differently or missing.");
  command->callback([options, &exit_code] {
    // Loading is most of the work.
    auto loading_new = std::async(std::launch::async, [&] { return TriagedRun(options->new_run); });
    const TriagedRun old_run(options->old_run);
    const TriagedRun new_run = loading_new.get();
    const RunDiff diff = diff_runs(old_run, new_run);
    write_diff(std::cout, diff, options->format);
    exit_code = diff.regressed() ? kExitUnexpectedFailure : kExitAsExpected;
  });
}

}  // namespace assay::cli
