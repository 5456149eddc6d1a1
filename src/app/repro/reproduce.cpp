#include "app/repro/reproduce.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/formats/text_file.h"
#include "app/platform/interrupt.h"
#include "app/platform/system.h"
#include "app/platform/temporary_folder.h"
#include "app/repro/script.h"
#include "app/repro/setting.h"
#include "app/run/cache.h"
#include "app/run/interpreter.h"
#include "app/run/worker_variables.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::repro {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSayPrefix = "say: ";
// Some faults come and go with the process, and no number of calls inside one brings them out.
constexpr int kVerificationAttempts = 3;
constexpr double kScriptTimeoutSeconds = 2000;

void check_out_folder(const fs::path& out) {
  if (!fs::exists(out)) return;
  if (!fs::is_directory(out)) throw UserError(fmt::format("--out {} is not a folder", out.string()));
  const bool has_script = fs::exists(out / kScriptName);
  if (has_script != fs::exists(out / kInputsName)) {
    throw UserError(
        fmt::format("{} is not part of a reproducer, and would be overwritten; choose another --out",
                    (out / (has_script ? kScriptName : kInputsName)).string()));
  }
}

std::string summary_of(const Draft& draft) {
  if (draft.listing.calls_model) return "not reduced: it builds the model from " + draft.builder.file;
  std::vector<std::string> inputs;
  for (const StoredInput& input : draft.inputs) inputs.push_back(tensor_label(input.facts));
  constexpr std::size_t kMostListed = 4;
  if (inputs.size() > kMostListed) inputs = {counted(std::ssize(inputs), "input")};
  return counted(std::ssize(draft.listing.statements), "op") +
         (inputs.empty() ? "" : " on " + in_words(inputs));
}

ScriptRun showing_of(const platform::Completed& ran) {
  if (ran.succeeded()) return {Showing::kRight, ""};
  for (const std::string_view line : split_on(ran.errors, "\n")) {
    if (line.starts_with(kWrongPrefix)) return {Showing::kWrong, std::string(line)};
  }
  return {Showing::kCrashed,
          ran.exit.signal != 0 ? "it " + describe(ran.exit) : printable_line(last_line(ran.errors))};
}

class Reproduction {
 public:
  Reproduction(const TriagedRun& run, const Cause& cause, const Options& options, std::ostream& progress)
      : store_(run.store),
        case_(run.cases.at(cause.example)),
        settings_(store_.settings(case_.key)),
        crash_(cause.has_findings() ? std::nullopt : std::optional(crash_of(case_, settings_))),
        finding_(crash_ ? crash_->place : *finding_of(case_, cause)),
        setting_(setting_of(store_, settings_, options.python, options.variables)),
        context_{cause.claim,        case_.key,         settings_, finding_.seed,
                 setting_.variables, setting_.withheld, crash_},
        options_(options),
        progress_(progress) {}

  Reproducer run() {
    announce();
    std::string why = search();
    for (const fs::path& folder : draft_folders(work_.path())) {
      const Draft draft = read_draft(folder);
      context_.imports_model = draft.listing.calls_model;
      ScriptRun verified = verify(draft, folder);
      if (verified.showing != Showing::kWrong && !context_.imports_model && !draft.builder.file.empty()) {
        context_.imports_model = true;  // it may bring an op, or the fault itself, as a preload would
        verified = verify(draft, folder);
      }
      if (verified.showing == Showing::kWrong) {
        return {publish(folder), setting_.python, summary_of(draft), verified.line};
      }
      why = verified.showing == Showing::kRight
                ? "the fault showed in the search, but not in a script of its own"
                : (crash_ ? "the script failed in another way: " : "the script did not run to its test: ") +
                      verified.line;
    }
    if (const auto unset = unset_variables(); !unset.empty()) {
      why += fmt::format("; the run set {}, so try --env {}=VALUE", in_words(unset), unset.front());
    }
    throw UserError("no reproducer could be verified: " + why);
  }

 private:
  // Gives the reason to report, should the search have left no draft.
  std::string search() {
    try {
      const platform::Completed done = run_search();
      if (done.succeeded()) return "the fault did not show again";
      if (!done.timed_out)
        return fmt::format("the search {}: {}", describe(done.exit), printable_line(last_line(done.errors)));
      progress_ << fmt::format("Stopped the search after {} s", options_.timeout_seconds) << std::endl;
      return "the fault had not shown again when the time was up; give a longer --timeout";
    } catch (const platform::Interrupted&) {
      if (!options_.outlasts_interrupt || draft_folders(work_.path()).empty()) throw;
      platform::catch_interrupts();
      progress_ << "Stopped the search; interrupt again to leave without a script" << std::endl;
      return "the search was interrupted";
    }
  }

  // Where the finding's ops and their inputs are stored, under each name that the evidence has.
  [[nodiscard]] Json stored_ops() const {
    Json stored = Json::object();
    for (const auto& [name, tensors] : {std::pair("fragment", "inputs"), {"launch", "launch"}}) {
      const auto ops = store_.evidence_file(case_, finding_, fmt::format("{}.json", name));
      const auto inputs = store_.evidence_file(case_, finding_, fmt::format("{}.safetensors", tensors));
      if (ops && inputs)
        stored[name] = Json::array({fs::absolute(*ops).string(), fs::absolute(*inputs).string()});
    }
    return stored;
  }

  [[nodiscard]] std::vector<std::string> unset_variables() const {
    std::vector<std::string> unset = setting_.withheld;
    std::erase_if(unset, [this](const std::string& name) {
      return !run::effective_variable(options_.ambient, name).empty();
    });
    return unset;
  }

  void announce() const {
    const auto say = [this](const std::string& line) { progress_ << printable_line(line) << '\n'; };
    say(fmt::format("Reducing {} in {}", context_.claim, case_label(case_)));
    say("Using " + setting_.python.string());
    for (const auto& [name, value] : setting_.variables) {
      if (!options_.variables.contains(name)) say(fmt::format("Setting {}={}", name, value));
    }
    for (const std::string& preload : settings_.preloads) say("Preloading " + preload);
    for (const std::string& name : unset_variables()) {
      say(fmt::format("The run set {0}, but did not record its value; if it matters, give --env {0}=VALUE",
                      name));
    }
    progress_.flush();
  }

  [[nodiscard]] Json request() const {
    const auto blames_eager = [](const Finding& one) { return one.side == Side::kEager; };
    return {{"key", case_.key},
            {"settings", settings_},
            {"finding", finding_},
            {"evidence", stored_ops()},
            {"error", crash_ ? crash_->error : ""},
            {"patience", crash_ ? crash_->patience_seconds : 0},
            {"trusts_eager", std::ranges::none_of(case_.findings, blames_eager)},
            {"tries", options_.tries},
            {"toolchains", cache_.toolchains().string()},
            {"folder", work_.path().string()}};
  }

  [[nodiscard]] platform::Variables process_variables(platform::Variables variables) const {
    variables.merge(platform::Variables(options_.ambient));
    variables["TORCHINDUCTOR_CACHE_DIR"] = (work_.path() / "inductor").string();
    variables["TRITON_CACHE_DIR"] = (work_.path() / "triton").string();
    return variables;
  }

  platform::Completed run_search() {
    platform::Command command = run::module_command(setting_.python, "assay.repro", {});
    command.environment.merge(platform::Variables{{"TORCHINDUCTOR_FX_GRAPH_CACHE", "0"},
                                                  {"TORCHINDUCTOR_AUTOGRAD_CACHE", "0"},
                                                  {"TORCHINDUCTOR_COMPILE_THREADS", "1"}});
    command.environment.merge(run::worker_variables(process_variables(setting_.variables), 1));
    std::string pending;
    const auto show = [&](std::string_view text) {
      pending += text;
      for (auto end = pending.find('\n'); end != std::string::npos; end = pending.find('\n')) {
        const bool is_said = pending.starts_with(kSayPrefix);
        const std::size_t start = is_said ? kSayPrefix.size() : 0;
        if (is_said || options_.verbose)
          progress_ << printable_line(pending.substr(start, end - start)) << std::endl;
        pending.erase(0, end + 1);
      }
    };
    return platform::run_command(
        command, {.timeout_seconds = options_.timeout_seconds, .input = request().dump(), .on_text = show});
  }

  [[nodiscard]] ScriptRun run_once(const platform::Command& command) const {
    const platform::Completed ran =
        platform::run_command(command, {.timeout_seconds = kScriptTimeoutSeconds});
    const auto symptom = crash_ ? crash_->seen_in(ran) : std::nullopt;
    return symptom ? ScriptRun{Showing::kWrong, *symptom} : showing_of(ran);
  }

  [[nodiscard]] ScriptRun verify(const Draft& draft, const fs::path& folder) const {
    replace_file(folder / kScriptName, script_text(draft, context_));
    progress_ << "Verifying the script" << std::endl;
    platform::Command command{.arguments = {setting_.python.string(), (folder / kScriptName).string()},
                              .directory = folder,
                              .environment = process_variables({})};
    ScriptRun ran = run_once(command);
    for (int i = 1; i < kVerificationAttempts && ran.showing == Showing::kRight; ++i) ran = run_once(command);
    if (ran.showing != Showing::kWrong || !draft.listing.calls_model || draft.compile_arguments.empty())
      return ran;
    // A script that builds other weights than the search had would fail for ever.
    command.arguments.emplace_back(kEagerFlag);
    if (run_once(command).showing == Showing::kRight) return ran;
    return {Showing::kCrashed, "it does not build the model that the run had"};
  }

  [[nodiscard]] fs::path publish(const fs::path& folder) const {
    fs::create_directories(options_.out);
    for (const char* name : {kInputsName, kScriptName}) {
      fs::copy_file(folder / name, options_.out / name, fs::copy_options::overwrite_existing);
    }
    // safetensors makes its file private to its owner.
    fs::permissions(options_.out / kInputsName, fs::status(options_.out / kScriptName).permissions());
    return options_.out / kScriptName;
  }

  const Store& store_;
  const CaseResult& case_;
  Settings settings_;
  std::optional<Crash> crash_;
  const Finding& finding_;
  Setting setting_;
  ScriptContext context_;
  const Options& options_;
  std::ostream& progress_;
  run::Cache cache_{"", false};
  platform::TemporaryFolder work_;
};

}  // namespace

Reproducer reproduce(const TriagedRun& run, const Cause& cause, const Options& options,
                     std::ostream& progress) {
  if (!cause.can_be_reproduced()) {
    throw UserError(fmt::format("{} has no wrong result to reduce: it is {}", cause.id, cause.claim));
  }
  check_out_folder(options.out);
  return Reproduction(run, cause, options, progress).run();
}

ScriptRun run_script(const platform::Command& command) {
  return showing_of(platform::run_command(command, {.timeout_seconds = kScriptTimeoutSeconds}));
}

}  // namespace assay::repro
