#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <memory>

#include "app/cli/commands.h"
#include "app/cli/usage.h"
#include "app/compare/comparison.h"
#include "app/compare/output.h"
#include "app/platform/system.h"
#include "core/user_error.h"

namespace assay::cli {
namespace {

struct CompareArguments {
  std::string got;
  std::string reference;
  std::string baseline;
  std::string format;
  compare::Request request;
};

int run_compare(CompareArguments& arguments, bool with_baseline) {
  compare::Request& request = arguments.request;
  // Written so that NaN fails too.
  if (!(request.terms >= 1 && request.terms <= 1e9)) throw UserError("--terms must be from 1 to 1e9");
  if (!(request.upstream_rule.tolerance >= 0)) throw UserError("--tolerance must be 0 or more");
  if (with_baseline && arguments.baseline.empty()) throw UserError("--baseline is empty");
  request.got = arguments.got;
  request.reference = arguments.reference;
  request.baseline = arguments.baseline;
  request.threads = platform::usable_cores();

  const std::vector<compare::TensorReport> reports = compare::compare_dumps(request);
  fmt::print("{}", arguments.format == "json" ? compare::comparison_json(reports)
                                              : compare::comparison_text(reports));
  return std::ranges::any_of(reports, &compare::TensorReport::failed) ? kExitUnexpectedFailure
                                                                      : kExitAsExpected;
}

}  // namespace

void add_compare(CLI::App& app, int& exit_code) {
  const auto arguments = std::make_shared<CompareArguments>();
  CLI::App* command =
      app.add_subcommand("compare", "Judge tensors dumped by any framework against a reference");
  command->add_option("GOT", arguments->got, "A .safetensors file, a .npy file, or a folder of them")
      ->required();
  command->add_option("REFERENCE", arguments->reference, "The same tensors, best computed in float64")
      ->required();
  CLI::Option* baseline =
      command
          ->add_option("--baseline", arguments->baseline,
                       "The same tensors from a trusted run in GOT's dtype; its error is allowed")
          ->type_name("EAGER");
  command->add_option("--terms", arguments->request.terms, "Allow for the rounding of a sum this long")
      ->capture_default_str();
  command
      ->add_option("--tolerance", arguments->request.upstream_rule.tolerance,
                   "For upstream's rule, which never decides the exit code")
      ->capture_default_str()
      ->needs(baseline);
  add_format_flag(*command, arguments->format, {"text", "json"});
  command->footer(R"(Examples:
  assay compare kernel_output.npy fp64_output.npy
  assay compare compiled.safetensors fp64.safetensors --baseline eager.safetensors)");
  command->callback(
      [arguments, baseline, &exit_code] { exit_code = run_compare(*arguments, baseline->count() > 0); });
}

}  // namespace assay::cli
