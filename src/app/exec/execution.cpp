#include "app/exec/execution.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "app/exec/reports.h"
#include "app/formats/text_file.h"
#include "app/platform/foreground.h"
#include "app/platform/stopwatch.h"
#include "app/platform/system.h"
#include "app/platform/temporary_folder.h"
#include "app/run/case_log.h"
#include "app/run/fingerprint.h"
#include "app/run/interpreter.h"
#include "app/run/open_run.h"
#include "app/run/stored_code.h"
#include "app/run/worker_variables.h"
#include "app/text/digest.h"
#include "app/text/quote.h"
#include "app/text/strings.h"
#include "core/results/json.h"
#include "core/user_error.h"

namespace assay::exec {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExecLog = "logs/exec.log";

std::string recorded_command(std::vector<std::string> words, const run::Redactor& redactor) {
  for (std::string& word : words) word = run::holds_a_secret(word) ? "<secret>" : redactor.redact(word);
  return text::shell_join(words);
}

std::map<std::string, std::string> machine_facts(const Settings& settings) {
  std::map<std::string, std::string> facts = run::recorded_variables({});
  // A worker has defaults for some variables, but the command runs with the user's environment alone.
  std::erase_if(facts, [](const auto& fact) {
    return platform::environment_variable(fact.first.substr(fact.first.find('.') + 1)).empty();
  });
  for (const fs::path preload : settings.preloads) {
    if (preload.is_absolute())
      facts["preload." + preload.filename().string()] = run::content_digest({preload.string()});
  }
  facts.insert({{"assay", ASSAY_VERSION},
                {"cpu", platform::processor_name()},
                {"os", platform::operating_system_name()}});
  return facts;
}

// Writes the module that Python imports as it starts, and gives the PYTHONPATH that leads to it.
std::string write_start_up(const Options& options, const fs::path& scratch) {
  static const std::string kStartUp{
#include "resources/sitecustomize.py.inc"
  };
  const fs::path folder = scratch / "start-up";
  replace_file(folder / "sitecustomize.py", kStartUp);
  replace_file(folder / "request.json", json_text({{"home_python", run::find_interpreter("").string()},
                                                   {"folder", scratch.string()},
                                                   {"every_call", options.every_call},
                                                   {"request", CaseRequest{.settings = options.settings}}}));
  const std::string inherited = platform::environment_variable("PYTHONPATH");
  return folder.string() + (inherited.empty() ? "" : platform::path_list_separator() + inherited);
}

class CommandRun {
 public:
  CommandRun(const Options& options, fs::path reports)
      : options_(options),
        reports_folder_(std::move(reports)),
        redactor_({}, platform::environment()),
        key_{kExecSuite, recorded_command(options.command, redactor_), kDtypeAsBuilt, "inference", "cpu"},
        open_({.out = options.out},
              {.command = "exec",
               .arguments = options.flags,
               .environment = machine_facts(options.settings),
               .settings = options.settings},
              {}) {
    save_unfinished();
  }

  [[nodiscard]] const fs::path& folder() const { return store_.folder(); }

  void keep_up() {
    try {
      if (refresh(reports_, reports_folder_, redactor_)) save_unfinished();
    } catch (const std::exception&) {
      // The command must run on. If the trouble lasts, the last save reports it.
    }
  }

  void finish(const platform::Exit& exit) {
    refresh(reports_, reports_folder_, redactor_);
    run::CaseLog log(folder() / kExecLog, redactor_);
    for (const auto& entry : reports_) {
      if (const fs::path file = reports_folder_ / entry.first / "log.txt"; fs::exists(file))
        log.add(fmt::format("[assay: process {}]\n{}", entry.first, read_text_file(file).text));
    }
    log.add(fmt::format("[assay: the command {}]\n", describe(exit)));
    log.close();
    save(exit.succeeded()
             ? CaseResult{}
             : CaseResult{.status = status::kFailToRun, .error = "the command " + describe(exit)});
  }

 private:
  void save_unfinished() {
    save({.status = status::kInfraError, .error = "the command had not ended when this was saved"});
  }

  void save(CaseResult result) {
    result.key = key_;
    result = merged(reports_, options_.settings.checks, std::move(result));
    result.seconds = stopwatch_.seconds();
    result.log = kExecLog;
    result.evidence_dir = Store::kEvidenceFolder;
    for (const Finding& finding : result.findings) {
      const fs::path kept = folder() / result.evidence_dir / finding.evidence;
      if (finding.evidence.empty() || fs::exists(kept)) continue;
      fs::create_directories(kept);
      fs::copy(reports_folder_ / finding.evidence, kept);
    }
    record_stack();
    if (result.key != key_) store_.rename(key_, result.key);
    key_ = result.key;
    store_.save(result);
  }

  void record_stack() {
    RunInfo info = store_.info();
    for (const auto& [process, report] : reports_) {
      info.environment.insert(report.environment.begin(), report.environment.end());
      if (!report.python.empty()) info.extra.emplace(kExecPython, report.python);
    }
    if (info.environment == store_.info().environment) return;
    info.fingerprint = text::digest(json_text(info.environment));
    store_.set_info(std::move(info));
  }

  const Options& options_;
  fs::path reports_folder_;
  run::Redactor redactor_;
  CaseKey key_;
  run::OpenRun open_;
  Store& store_ = open_.store;
  ProcessReports reports_;
  platform::Stopwatch stopwatch_;
};

}  // namespace

Executed execute(const Options& options) {
  if (!options.reports.empty()) {
    CommandRun run(options, options.reports);
    run.finish({});
    return {.folder = run.folder()};
  }
  run::refuse_stored_code(run::code_named_in(options.settings));
  if (!platform::find_program(options.command.front()))
    throw UserError(fmt::format("'{}' is not a program that can be run", excerpt(options.command.front())));
  const platform::TemporaryFolder scratch;
  fs::create_directory(scratch.path() / "reports");
  const platform::Command command{.arguments = options.command,
                                  .environment = {{"PYTHONPATH", write_start_up(options, scratch.path())}}};
  CommandRun run(options, scratch.path() / "reports");
  platform::ForegroundExit ended;
  try {
    ended = platform::run_in_foreground(command, [&run] { run.keep_up(); });
    if (const fs::path refusal = scratch.path() / "refusal.txt"; fs::exists(refusal))
      throw UserError(read_text_file(refusal).text);
  } catch (const UserError&) {
    fs::remove_all(run.folder());  // it would be in the way of the corrected command
    throw;
  }
  run.finish(ended.exit);
  return {run.folder(), ended.was_interrupted};
}

}  // namespace assay::exec
