#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "app/bisect/bisection.h"
#include "app/bisect/git_history.h"
#include "app/bisect/version_list.h"
#include "app/cli/commands.h"
#include "app/cli/usage.h"
#include "app/platform/interrupt.h"
#include "app/platform/system.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::cli {
namespace {

constexpr const char* kBisectExamples = R"(Examples:
  assay bisect --repo ~/pytorch --good v2.11.0 --bad main --build 'pip install -e .' -- timm:lcnet_050
  assay bisect --repo ~/my-ops --good HEAD~40 --bad HEAD -- model.py --preload my_ops/register.py
  assay bisect --repo ~/my-ops --good v1.0 --bad HEAD -- exec --checks ops -- python train.py
  assay bisect --versions 4.50.0,4.51.0,4.52.4 --install 'pip install transformers=={}' -- huggingface:BertForMaskedLM

After an interruption, the same command resumes. The last line names the guilty commit or version.)";

struct BisectArguments {
  std::string repo;
  std::string good;
  std::string bad;
  std::string build;
  std::string versions;
  std::string install;
  std::string out;
  bisect::Options options;
};

std::unique_ptr<bisect::History> history_for(const BisectArguments& given) {
  if (given.versions.empty() && given.install.empty()) {
    if (given.repo.empty() || given.good.empty() || given.bad.empty()) {
      throw UserError("give --repo, --good and --bad, or else --versions and --install");
    }
    return bisect::git_history(given.repo, given.good, given.bad, given.build);
  }
  if (!(given.repo + given.good + given.bad + given.build).empty()) {
    throw UserError("--versions and --install do not go with --repo, --good, --bad or --build");
  }
  const auto versions = split_on(given.versions, ", \t\r\n");
  return bisect::version_list({versions.begin(), versions.end()}, given.install);
}

// A program, such as python, stands for "exec -- python". A model file is none, even if it may be executed.
std::vector<std::string> with_exec_spelt_out(std::vector<std::string> parsed) {
  std::vector<std::string> typed = words_after_dashes();
  if (typed.empty()) return parsed;
  if (typed.front() == "exec") return typed;
  if (typed.front().ends_with(".py") || !platform::find_program(typed.front())) return parsed;
  typed.insert(typed.begin(), {"exec", "--"});
  return typed;
}

}  // namespace

void add_bisect(CLI::App& app, int& /*exit_code*/) {
  const auto given = std::make_shared<BisectArguments>();
  CLI::App& command =
      *app.add_subcommand("bisect", "Find the commit or package version that brought in a cause");
  const auto add = [&command](const char* flag, const char* kind, auto& value, const char* help) {
    return command.add_option(flag, value, help)->type_name(kind);
  };
  add("--repo", "DIR", given->repo, "A git repository, which is only read");
  add("--good", "REV", given->good, "A commit without the fault");
  add("--bad", "REV", given->bad, "A later commit with it");
  add("--build", "CMD", given->build, "A shell command, run in Assay's own checkout of each commit");
  add("--versions", "LIST", given->versions, "In place of a repository: versions in order, from good to bad");
  add("--install", "CMD", given->install, "A shell command that installs the version {}");
  add("--cause", "ID", given->options.cause,
      "The cause to follow (default: the worst that is new at the bad end)");
  add("--attempts", "N", given->options.attempts, "Runs in which the bad end must fail once (default 12)")
      ->check(CLI::PositiveNumber);
  add("--out", "DIR", given->out, "For the checkout, the journal and build logs (default: under ~/.cache)");
  command.add_flag("--restart", given->options.restart, "Discard an interrupted bisection");
  add("RUN_ARGUMENTS", "", given->options.run_arguments,
      "After --: what `assay run` is to run, or a command for `assay exec`");
  command.footer(kBisectExamples);
  command.callback([given] {
    platform::catch_interrupts();
    given->options.run_arguments = with_exec_spelt_out(given->options.run_arguments);
    given->options.folder = given->out;
    given->options.build = given->build + given->install;
    bisect::bisect(*history_for(*given), given->options, std::cout);
  });
}

}  // namespace assay::cli
