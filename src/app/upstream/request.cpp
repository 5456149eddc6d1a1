#include "app/upstream/request.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "app/formats/scenario.h"
#include "app/plan/suites.h"
#include "app/platform/system.h"
#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "app/upstream/invocation.h"
#include "core/user_error.h"

namespace assay::upstream {
namespace {

constexpr int kUpstreamTimeoutSeconds = 2000;
constexpr int kAsLongAsItTakes = 7 * 24 * 3600;

// Upstream's lists and YAML files lie beside its scripts, so a script's path names them too.
std::filesystem::path config_folder(const Flags& flags, const std::filesystem::path& script) {
  if (flags.has("--suite-config")) return flags.value("--suite-config");
  if (script.extension() != ".py" || !std::filesystem::is_regular_file(script)) return {};
  const std::filesystem::path folder = std::filesystem::absolute(script).parent_path();
  return std::filesystem::exists(folder / "common.py") ? folder : std::filesystem::path();
}

std::vector<std::string> models_of_suite(const Protocol& protocol) {
  const auto listed = protocol.config.models(protocol.suite);
  std::vector<std::string> names = listed ? *listed : plan::built_in_models(protocol.suite);
  const std::string only = platform::environment_variable("TORCHBENCH_ONLY_MODELS");
  if (const auto wanted = split_on(only, ","); !wanted.empty() && protocol.suite != "torchbench") {
    std::erase_if(names, [&](const std::string& name) { return std::ranges::count(wanted, name) == 0; });
  }
  return names;
}

run::EngineOptions engine_options(const Flags& flags) {
  run::EngineOptions engine{.python = flags.value("--python"), .jobs = flags.number("--jobs", 1, 0)};
  engine.timeout_seconds =
      flags.number("--timeout", 1, flags.has("--only") ? kAsLongAsItTakes : kUpstreamTimeoutSeconds);
  engine.cold = flags.has("--cold-start-latency") || flags.has("--ci");
  // Upstream uses one card, and shards count on staying out of each other's way.
  engine.device_indices = {0};
  if (flags.has("--device-index")) engine.variables["CUDA_VISIBLE_DEVICES"] = flags.value("--device-index");
  if (flags.has("--threads"))
    engine.variables["OMP_NUM_THREADS"] = std::to_string(flags.number("--threads", 1, 1));
  return engine;
}

void choose_files(Request& request, const std::optional<WrapperCall>& wrapper) {
  const Flags& flags = request.protocol.flags;
  const std::filesystem::path folder = flags.value("--output-directory");
  std::string name = request.protocol.default_output_name();
  request.shares_csv = flags.number("--total-partitions", 1, 1) > 1;
  if (wrapper) {
    const std::string stem = wrapper->stem.string();
    name = stem + ".csv";
    request.card_log = folder / fmt::format("{}_card{}.log", stem, wrapper->card);
    request.all_log = folder / (stem + "_all.log");
    request.shares_csv |= flags.has("--filter");
  }
  if (!flags.has("--disable-output"))
    request.csv = std::filesystem::absolute(folder / flags.value("--output", name));
}

}  // namespace

Request parse_request(const std::vector<std::string>& words) {
  // `assay upstream` replaces the interpreter, but is as easily put in front of it.
  static const std::set<std::string> kInterpreters{"python", "python3", "bash", "sh"};
  auto first = words.begin();
  if (first != words.end() && kInterpreters.contains(*first)) ++first;
  const bool names_wrapper = first != words.end() && first->ends_with("inductor_xpu_test.sh");
  if (names_wrapper) ++first;
  // The wrapper's last argument may be "-k a -k b", which is one word with spaces in it.
  const auto first_flag = std::find_if(first, words.end(), [](const std::string& word) {
    return word.starts_with('-') && word.find(' ') == std::string::npos;
  });
  if (first == first_flag && !names_wrapper)
    throw UserError("name a suite first: timm_models, torchbench or huggingface");

  Request request;
  Protocol& protocol = request.protocol;
  std::vector<std::string> flag_words;
  std::filesystem::path script;
  std::optional<WrapperCall> wrapper;
  if (names_wrapper || first_flag - first > 1) {
    wrapper = expand_wrapper_call({first, first_flag});
    protocol.suite = wrapper->suite;
    flag_words = wrapper->flags;
    script = std::filesystem::path("benchmarks") / "dynamo" / (upstream_suite_name(protocol.suite) + ".py");
  } else {
    protocol.suite = suite_of_script(*first);
    if (protocol.suite.empty())
      throw UserError(text::unknown_name("suite", *first, {"timm_models", "torchbench", "huggingface"}));
    script = *first;
  }
  flag_words.insert(flag_words.end(), first_flag, words.end());
  protocol.flags = Flags::parse(flag_words);
  request.notes = protocol.check_flags();
  if (const auto folder = config_folder(protocol.flags, script); !folder.empty()) {
    protocol.config = SuiteConfig::read(folder);
    if (!protocol.flags.has("--suite-config"))
      request.notes.push_back(fmt::format("using the model lists and YAML files in {}", folder.string()));
  }

  request.suite_models = models_of_suite(protocol);
  for (const std::string& device : protocol.flags.values("--devices")) {
    if (std::ranges::count(request.devices, device) == 0) request.devices.push_back(device);
  }
  request.options = {.settings = protocol.settings(),
                     .engine = engine_options(protocol.flags),
                     .out = protocol.flags.value("--out"),
                     .arguments = words};
  if (wrapper) {
    auto& variables = request.options.engine.variables;
    if (request.devices.front() == "xpu") variables["ZE_AFFINITY_MASK"] = wrapper->card;
    if (request.devices.front() == "cuda" && wrapper->card != "0")
      variables["CUDA_VISIBLE_DEVICES"] = wrapper->card;
  }
  choose_files(request, wrapper);
  return request;
}

std::string usage() {
  std::string text = R"(Runs upstream's accuracy commands through Assay, with upstream's output and files.

Usage: assay upstream SUITE --accuracy --inference|--training [FLAGS...]
       assay upstream SUITE DTYPE [MODE SCENARIO DEVICE CARD SHAPE SHARDS SHARD MODEL] [FLAGS...]

SUITE is timm_models, torchbench or huggingface, or the path of that script, whose folder is then
read as --suite-config. The second form takes the arguments of inductor_xpu_test.sh.

Upstream's flags:
)";
  std::string line = " ";
  std::string own = "\nAssay's own:\n";
  for (const FlagSpec& spec : flag_specs()) {
    if (spec.support == Support::kOwn) own += fmt::format("  {:16} {}\n", spec.names, spec.remark);
    if (spec.support != Support::kAccepted) continue;
    const auto name = spec.names.substr(0, spec.names.find(' '));
    if (line.size() + name.size() > 98) text += std::exchange(line, " ") + '\n';
    line += fmt::format(" {}", name);
  }
  return text + line + '\n' + own + "\nThe exit code is 0 whatever the statuses, unless --expect is given.\n";
}

}  // namespace assay::upstream
