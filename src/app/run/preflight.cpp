#include "app/run/preflight.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "app/platform/interrupt.h"
#include "app/platform/system.h"
#include "app/run/fingerprint.h"
#include "app/run/worker.h"
#include "app/run/worker_variables.h"
#include "app/text/digest.h"
#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::run {
namespace {

constexpr double kPreflightSeconds = 900;
constexpr double kToolSeconds = 30;
constexpr int kBootstrapRefusal = 2;

Json preflight_job(const std::vector<CaseRequest>& cases) {
  std::set<std::string> devices;
  std::set<std::string> backends;
  bool quantizes = false;
  Json models = Json::object();
  for (const auto& [key, settings, evidence_dir] : cases) {
    devices.insert(key.device);
    backends.insert(settings.backend);
    quantizes = quantizes || !settings.quantize.empty();
    if (key.suite.empty()) continue;
    models[model_label(key)] = {{"suite", key.suite},
                                {"name", settings.model_file.empty() ? key.model : settings.model_file},
                                {"torchbench_dir", settings.torchbench_dir}};
  }
  return {{"job", "preflight"},
          {"devices", devices},
          {"backends", backends},
          {"models", models},
          {"quantizes", quantizes},
          {"preloads", cases.empty() ? std::vector<std::string>() : cases.front().settings.preloads},
          {"import_preloads", true}};
}

std::string unknown_message(const Json& unknown) {
  if (unknown.contains("message")) return unknown.at("message");
  return text::unknown_name(unknown.at("kind").get<std::string>(), unknown.at("typed").get<std::string>(),
                            unknown.at("valid"));
}

std::string first_line_from(const std::string& program, std::vector<std::string> arguments) {
  const auto found = platform::find_program(program);
  if (!found) return "none";
  arguments.insert(arguments.begin(), found->string());
  const auto completed = platform::run_command({.arguments = arguments}, {.timeout_seconds = kToolSeconds});
  const auto text = completed.output.empty() ? completed.errors : completed.output;
  const auto lines = split_on(text, "\r\n");
  return lines.empty() ? "unknown" : std::string(lines.front());
}

void describe_machine(Stack& stack, const std::string& compiler) {
  auto& environment = stack.environment;
  environment["assay"] = ASSAY_VERSION;
  environment["cpu"] = platform::processor_name();
  environment["compiler"] = first_line_from(compiler, {"--version"});
  if (stack.device_bytes.contains("cuda") && !environment.contains("driver")) {
    environment["driver"] =
        first_line_from("nvidia-smi", {"--query-gpu=driver_version", "--format=csv,noheader"});
  }
}

Stack stack_from(const Json& reply, const WorkerSetup& setup, const EngineOptions& options) {
  for (const auto& unknown : reply.at("unknown")) throw UserError(unknown_message(unknown));
  Stack stack;
  reply.at("environment").get_to(stack.environment);
  if (reply.contains("op_names")) reply.at("op_names").get_to(stack.op_names);
  reply.at("devices").get_to(stack.device_bytes);
  for (const auto& [label, unknown] : reply.at("unknown_models").items()) {
    stack.unknown_models[label] = unknown_message(unknown);
  }
  for (const auto& [name, paths] : reply.at("packages").items()) stack.files[name] = listing_digest(paths);
  stack.environment.merge(recorded_variables(options.variables));
  describe_machine(stack, reply.at("compiler"));
  Json identity{stack.environment, setup.python.string(),
                effective_variable(options.variables, "LD_LIBRARY_PATH")};
  for (const auto& package : reply.at("builders")) identity.push_back(stack.files[package]);
  stack.builders = text::digest(json_line(identity));

  for (const auto& [name, files] : reply.at("preloads").items()) {
    stack.environment["preload." + name] = content_digest(files);
  }
  stack.fingerprint = text::digest(json_line({stack.builders, stack.environment, stack.files}));
  stack.environment["os"] = platform::operating_system_name();
  for (const auto& [label, file] : reply.at("model_files").items()) {
    stack.environment["model_file." + label] = content_digest({file.get<std::string>()});
  }
  return stack;
}

}  // namespace

Preflight run_preflight(platform::EventLoop& loop, Launcher& launcher, const WorkerSetup& setup,
                        const EngineOptions& options, const std::vector<CaseRequest>& cases) {
  for (auto job = preflight_job(cases);; job["import_preloads"] = false) {
    LastWords last_words;
    Worker worker(loop, launcher, job, [&](std::string_view text) { last_words.add(text); });
    const auto in_preload = [&] { return worker.phase() == "preload" && job["import_preloads"] == true; };
    while (!worker.poll(in_preload() ? options.timeout_seconds : kPreflightSeconds)) {
      loop.wait();
      launcher.tend();
      platform::throw_if_interrupted();
    }
    if (const Json* reply = worker.result()) return {.stack = stack_from(*reply, setup, options)};
    if (const auto& mistake = worker.bad_request()) throw UserError(*mistake);
    if (const auto& error = worker.failure()) return {.failure = *error};
    // A preload that crashes or hangs is a fault of the stack under test, which each case will report.
    if (in_preload()) continue;
    if (worker.exit().code == kBootstrapRefusal) throw UserError(last_words.line());
    const auto end = worker.timed_out() ? "did not answer" : platform::describe(worker.exit());
    const auto words = last_words.line();
    return {.failure = fmt::format("{} {} before any case began{}{}", setup.python.string(), end,
                                   words.empty() ? "" : ": ", words)};
  }
}

}  // namespace assay::run
