#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "app/cli/commands.h"
#include "app/cli/usage.h"
#include "app/formats/scenario.h"
#include "app/import/import.h"
#include "app/plan/names.h"
#include "app/plan/suites.h"
#include "app/store/store.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::cli {
namespace {

struct ImportArguments {
  std::vector<std::string> files;
  std::string out;
  CaseKey given;
};

CaseKey in_assays_words(CaseKey given) {
  if (!given.suite.empty()) given.suite = plan::checked_suite(given.suite);
  const auto only = [](const char* flag, const std::vector<std::string>& names) {
    if (names.size() != 1) throw UserError(std::string(flag) + " takes one name here");
    return names.front();
  };
  if (!given.dtype.empty()) given.dtype = only("--dtype", plan::checked_dtypes({given.dtype}));
  if (!given.mode.empty()) given.mode = only("--mode", plan::checked_modes({given.mode}));
  given.device = lowercase(given.device);
  return given;
}

void import_into_run(const ImportArguments& arguments) {
  std::map<std::string, std::vector<std::string>> suites;
  for (const std::string& suite : kSuites) suites[suite] = plan::built_in_models(suite);
  const import::Imported imported =
      import::import_files({arguments.files.begin(), arguments.files.end()}, in_assays_words(arguments.given),
                           import::ModelNames(suites));
  Store::create(arguments.out, {.command = "import",
                                .arguments = {command_line().begin() + 1, command_line().end()},
                                .environment = imported.environment})
      .save_all(imported.cases);
  std::cout << printable(import::describe(imported, arguments.out));
}

}  // namespace

void add_import(CLI::App& app, int& /*exit_code*/) {
  const auto arguments = std::make_shared<ImportArguments>();
  CLI::App* command =
      app.add_subcommand("import", "Read upstream's CSVs and logs, or pasted reports, into a run");
  command->add_option("FILE", arguments->files, "Files or folders, which must not disagree on a case")
      ->required();
  command->add_option("-o,--out", arguments->out, "The new run")->type_name("RUN")->required();
  command->add_option("--suite", arguments->given.suite, "For results that do not state their suite");
  command->add_option("--dtype", arguments->given.dtype, "The same for the dtype");
  command->add_option("--mode", arguments->given.mode, "The same for the mode");
  command->add_option("-d,--device", arguments->given.device, "The same for the device");
  command->footer(R"(Examples:
  assay import inductor_log --out RUN
  assay import bug-report.txt -d xpu --out RUN)");
  command->callback([arguments] { import_into_run(*arguments); });
}

}  // namespace assay::cli
