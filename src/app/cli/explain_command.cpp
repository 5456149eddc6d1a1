#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "app/cli/commands.h"
#include "app/platform/system.h"
#include "app/report/explanation.h"

namespace assay::cli {
namespace {

struct ExplainArguments {
  std::string run;
  std::string subject;
};

}  // namespace

void add_explain(CLI::App& app, int& /*exit_code*/) {
  const auto arguments = std::make_shared<ExplainArguments>();
  CLI::App& command = *app.add_subcommand("explain", "Say what is wrong, where, and with which values");
  command.add_option("RUN", arguments->run, "A run's folder")->required();
  command.add_option("SUBJECT", arguments->subject,
                     "A cause's id, or the start of one, or a model (default: every cause)");
  command.footer(R"(Examples:
  assay explain RUN
  assay explain RUN C48
  assay explain RUN timm:lcnet_050)");
  command.callback([arguments] {
    write_explanation(std::cout, TriagedRun(arguments->run), arguments->subject,
                      platform::terminal_has_colour());
  });
}

}  // namespace assay::cli
