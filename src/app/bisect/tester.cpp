#include "app/bisect/tester.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "app/exit_codes.h"
#include "app/platform/system.h"
#include "app/platform/temporary_folder.h"
#include "app/repro/reproduce.h"
#include "app/repro/script.h"
#include "app/text/arguments.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::bisect {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWholeRunFolder = "run";
constexpr const char* kReproducerFolder = "reproducer";
// Reducing further would make no test quicker.
constexpr int kTriesForATest = 6;

bool could_show(const CaseResult& result, const Quarry& quarry) {
  return result.status == status::kPass || (result.status == status::kFailAccuracy && !quarry.is_maskable);
}

}  // namespace

std::vector<std::string> own_arguments(const std::vector<std::string>& run_arguments) {
  return {run_arguments.begin(), std::ranges::find(run_arguments, "--")};
}

Tester::Tester(fs::path folder, std::vector<std::string> run_arguments, platform::Variables inherited)
    : folder_(std::move(folder)), arguments_(std::move(run_arguments)), inherited_(std::move(inherited)) {}

void Tester::tidy(const fs::path& folder) {
  for (const char* part : {kWholeRunFolder, kReproducerFolder}) fs::remove_all(folder / part);
}

platform::Variables Tester::variables() const {
  platform::Variables variables = text::parse_variables(text::values_of(own_arguments(arguments_), "--env"));
  variables.insert(inherited_.begin(), inherited_.end());
  return variables;
}

WholeRun Tester::run_whole() const {
  const fs::path out = folder_ / kWholeRunFolder;
  fs::remove_all(out);
  const bool is_exec = arguments_.front() == "exec";
  const std::string name = is_exec ? "exec" : "run";
  platform::Command command{.arguments = {platform::own_executable().string(), name, "--out", out.string()},
                            .environment = inherited_};
  command.arguments.insert(command.arguments.end(), arguments_.begin() + (is_exec ? 1 : 0), arguments_.end());
  const platform::Completed done = platform::run_command(command);
  if (done.exit.signal == 0 && done.exit.code <= kExitUnexpectedFailure) return {TriagedRun(out), ""};
  constexpr std::string_view kOwnName = "assay: ";
  const std::string line = printable_line(last_line(done.errors));
  return {std::nullopt, line.starts_with(kOwnName) ? line.substr(kOwnName.size())
                                                   : fmt::format("assay {} {}", name, describe(done.exit))};
}

std::string Tester::make_reproducer(const TriagedRun& run, const Cause& cause, std::ostream& progress) const {
  if (!cause.has_findings()) return "";
  try {
    std::ostringstream details;
    const repro::Reproducer made = repro::reproduce(
        run, cause, {.out = folder_ / kReproducerFolder, .ambient = variables(), .tries = kTriesForATest},
        details);
    progress << fmt::format("  Testing with a reproducer ({})", made.summary) << std::endl;
    return made.python.string();
  } catch (const UserError& error) {
    progress << "  Testing with the whole run, since " << error.what() << std::endl;
    return "";
  }
}

TestResult Tester::test(const Quarry& quarry) const {
  if (!quarry.python.empty() && fs::exists(quarry.python)) {
    const platform::TemporaryFolder cache;
    platform::Command command{
        .arguments = {quarry.python, (folder_ / kReproducerFolder / repro::kScriptName).string()},
        .environment = variables()};
    command.environment["TORCHINDUCTOR_CACHE_DIR"] = cache.path().string();
    const repro::Showing showing = repro::run_script(command).showing;
    if (showing != repro::Showing::kCrashed)
      return {showing == repro::Showing::kWrong ? Verdict::kBad : Verdict::kGood, ""};
    // The script may lean on something that this point lacks, and the model need not.
  }
  const WholeRun whole = run_whole();
  return whole.run ? judge_run(*whole.run, quarry) : TestResult{Verdict::kSkipped, whole.refusal};
}

TestResult judge_run(const TriagedRun& run, const Quarry& quarry) {
  if (std::ranges::find(run.causes, quarry.id, &Cause::id) != run.causes.end()) return {Verdict::kBad, ""};
  std::string why = "the cases that showed the cause were not run";
  for (const CaseResult& result : run.cases) {
    if (std::ranges::find(quarry.cases, result.key) == quarry.cases.end()) continue;
    if (could_show(result, quarry)) return {Verdict::kGood, ""};
    why = printable_line(fmt::format("another failure hides the answer: {} {}", result.status,
                                     result.error.substr(0, result.error.find('\n'))));
  }
  return {Verdict::kSkipped, why};
}

}  // namespace assay::bisect
