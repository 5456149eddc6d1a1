#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <memory>

#include "app/cli/commands.h"
#include "app/cli/run_flags.h"
#include "app/store/store.h"

namespace assay::cli {
namespace {

struct EnvFlags {
  RunFlags stack;
  std::string run;
};

std::map<std::string, std::string> present_environment(RunFlags flags) {
  check_run_flags(flags);
  const auto& options = flags.options;
  const auto device = options.selection.device.empty() ? run::kAnyDevice : options.selection.device;
  return run::Engine(options.engine, {{.key = {.device = device}, .settings = options.settings}})
      .stack()
      .environment;
}

void print_environment(const std::map<std::string, std::string>& environment) {
  std::size_t width = 0;
  for (const auto& [name, value] : environment) width = std::max(width, name.size());
  for (const auto& [name, value] : environment) fmt::print("{:<{}}  {}\n", name, width, value);
}

}  // namespace

void add_env(CLI::App& app, int& /*exit_code*/) {
  auto* command = app.add_subcommand("env", "Print the stack that a run would test, or that one recorded");
  auto flags = std::make_shared<EnvFlags>();
  command->add_option("RUN", flags->run, "A run whose record to print");
  add_stack_flags(*command, flags->stack);
  command->footer(
      "Examples:\n  assay env\n  assay env --python ~/nightly/bin/python -d cuda\n  assay env RUN");
  command->callback([flags] {
    print_environment(flags->run.empty() ? present_environment(flags->stack)
                                         : Store::open(flags->run).info().environment);
  });
}

}  // namespace assay::cli
