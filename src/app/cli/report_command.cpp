#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <array>
#include <fstream>
#include <iostream>
#include <memory>
#include <optional>

#include "app/cli/commands.h"
#include "app/expect/update.h"
#include "app/platform/system.h"
#include "app/report/report.h"
#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::cli {
namespace {

struct ReportArguments {
  std::string run;
  std::string format;
  std::string output;
  std::string cause;
  std::string expect;
  bool update = false;
};

struct ReportFormat {
  std::string_view name;
  std::string_view extension;
  void (*write)(std::ostream&, const TriagedRun&, const ReportOptions&);
};

constexpr std::array<ReportFormat, 7> kReportFormats{{
    {"text", "txt", write_text_report},
    {"json", "json", write_json_report},
    {"markdown", "md", write_markdown_report},
    {"html", "html", write_html_report},
    {"junit", "xml", write_junit_report},
    {"csv", "csv", write_csv_report},
    {"upstream", "upstream", write_upstream_report},
}};

const ReportFormat& chosen_report_format(const ReportArguments& arguments) {
  const std::string name = lowercase(arguments.format);
  const std::string output = lowercase(arguments.output);
  std::vector<std::string> names;
  for (const ReportFormat& format : kReportFormats) {
    const bool implied = arguments.cause.empty() ? output.ends_with(fmt::format(".{}", format.extension))
                                                 : format.name == "markdown";
    if (name.empty() ? implied : name == format.name || name == format.extension) return format;
    names.emplace_back(format.name);
  }
  if (!name.empty()) throw UserError(text::unknown_name("format", arguments.format, names));
  return kReportFormats.front();
}

std::ofstream open_report_file(const std::filesystem::path& path, const Store& store) {
  std::error_code error;
  if (equivalent(path, store.folder() / Store::kFileName, error)) {
    throw UserError(fmt::format("{} is the run itself: write the report to another file", path.string()));
  }
  if (path.has_parent_path()) create_directories(path.parent_path(), error);
  std::ofstream file(path, std::ios::binary);
  if (!file)
    throw UserError(
        fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(errno)));
  return file;
}

int report_on_run(const ReportArguments& arguments) {
  const ReportFormat& format = chosen_report_format(arguments);
  if (!arguments.cause.empty() && format.name != "markdown") {
    throw UserError("--cause is for --format markdown; `assay explain RUN CAUSE` gives one cause as text");
  }
  const TriagedRun run(arguments.run);
  const RunInfo& info = run.store.info();
  const bool to_stdout = arguments.output.empty() || arguments.output == "-";

  ReportOptions options{.color = to_stdout && platform::terminal_has_colour()};
  if (!arguments.cause.empty()) options.cause = &cause_named(run.causes, arguments.cause);
  if (arguments.update) {
    for (const std::string& change :
         update_expectations(arguments.expect, run.cases, run.causes, info.settings.backend)) {
      std::cerr << printable_line(change) << '\n';
    }
  }
  std::optional<Gate> gate;
  if (!arguments.expect.empty()) {
    if (run.cases.empty()) throw UserError(fmt::format("{} holds no cases to check", arguments.run));
    options.gate = &gate.emplace(sort_cases(run, read_expectations(arguments.expect, info.settings.backend)));
  }

  std::ofstream file = to_stdout ? std::ofstream() : open_report_file(arguments.output, run.store);
  std::ostream& out = to_stdout ? std::cout : file;
  format.write(out, run, options);
  if (!out.flush()) {
    throw UserError(fmt::format("could not write the whole report to {}",
                                to_stdout ? "standard output" : arguments.output));
  }
  return gate && !gate->passes() ? kExitUnexpectedFailure : kExitAsExpected;
}

}  // namespace

void add_report(CLI::App& app, int& exit_code) {
  const auto arguments = std::make_shared<ReportArguments>();
  CLI::App& command =
      *app.add_subcommand("report", "Write a run's results and causes in one of seven formats");
  command.add_option("RUN", arguments->run, "A run's folder")->required();
  command.add_option(
      "-f,--format", arguments->format,
      "text, json, markdown, html, junit, csv or upstream (default: by the extension of -o, else text)");
  command.add_option("-o,--output,--out", arguments->output, "Write to this file, not to standard output")
      ->type_name("FILE");
  command.add_option("--cause", arguments->cause, "Make a Markdown bug report of this cause alone")
      ->type_name("ID");
  auto* expect = command
                     .add_option("--expect", arguments->expect,
                                 "Expectations, as a file or a folder; exit 1 on any other failure")
                     ->type_name("FILE");
  command.add_flag("--update", arguments->update, "First bring the expectations up to date with this run")
      ->needs(expect);
  command.footer(R"(Examples:
  assay report RUN
  assay report RUN -o report.html
  assay report RUN --format markdown --cause C48
  assay report RUN --format junit --expect ci_expected_accuracy/ -o results.xml)");
  command.callback([arguments, &exit_code] { exit_code = report_on_run(*arguments); });
}

}  // namespace assay::cli
