#include "app/upstream/protocol.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <utility>

#include "app/formats/model_list.h"
#include "app/formats/scenario.h"
#include "app/formats/statuses.h"
#include "app/plan/names.h"
#include "app/plan/suites.h"
#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "app/upstream/invocation.h"
#include "core/user_error.h"

namespace assay::upstream {
namespace {

std::string compiler_flag(const Flags& flags) {
  return flags.one_of({"--backend", "--inductor", "--export", "--export-aot-inductor"});
}

std::string backend_of(const Flags& flags) {
  const bool is_inductor = flags.has("--inductor") || flags.has("--export-aot-inductor");
  return flags.value("--backend", is_inductor ? "inductor" : "eager");
}

// The dtype that the configuration makes of the one asked for.
std::string forced_dtype(const Protocol& protocol, const CaseKey& key) {
  const auto in = [&](const char* list) { return protocol.config.lists(key, list); };
  if (in("only_fp32")) return "float32";
  const bool is_cast = key.dtype == "float16" || key.dtype == "bfloat16";
  if (protocol.flags.has("--amp") || (is_cast && in("dtype.force_amp_for_fp16_bf16_models"))) {
    if (protocol.flags.has("--amp-dtype")) return dtype_named("amp_" + protocol.flags.value("--amp-dtype"));
    return in("dtype.amp_dtype_bfloat16") ? "amp_bf16" : dtype_on(kDefaultAmp, key.device);
  }
  return key.dtype == "bfloat16" && in("dtype.force_fp16_for_bf16_models") ? "float16" : key.dtype;
}

std::string optimizer_for(const Protocol& protocol, const CaseKey& key) {
  const auto in = [&](const char* set) { return protocol.config.script_lists(key, set); };
  if (key.device != "cuda" || key.mode != "training" || in("CI_SKIP_OPTIMIZER")) return "";
  const bool uses_sgd = in("BENCHMARK_USE_SGD") || (protocol.flags.has("--ci") && in("CI_USE_SGD")) ||
                        (backend_of(protocol.flags) == "inductor" && in("CUDA_INDUCTOR_ACCURACY_USE_SGD"));
  return uses_sgd ? "sgd" : "adam";
}

int batch_size_for(const Protocol& protocol, const CaseKey& key, const std::vector<ListedModel>& sizes) {
  if (protocol.flags.has("--ci") && key.device == "cuda" && key.mode == "training") {
    if (const auto size = protocol.config.number(key, "batch_size.ci_accuracy"))
      return static_cast<int>(*size);
  }
  const auto listed = std::ranges::find(sizes, key.model, &ListedModel::name);
  if (listed != sizes.end() && listed->batch_size > 0) return listed->batch_size;
  return protocol.flags.number("--batch-size", 1, upstream_batch_size(key.suite));
}

Trial trial_for(const Protocol& protocol, const CaseKey& shown, const std::vector<ListedModel>& sizes) {
  const Flags& flags = protocol.flags;
  const auto in = [&](const char* list) { return protocol.config.lists(shown, list); };
  Trial trial{{shown, protocol.settings()}, shown, in("accuracy.skip.large_models")};
  Settings& settings = trial.request.settings;
  settings.batch_size = batch_size_for(protocol, shown, sizes);
  settings.optimizer = optimizer_for(protocol, shown);
  settings.train_mode = in("only_training");
  settings.eval_mode = (flags.has("--use-eval-mode") && !settings.train_mode) || in("only_inference");
  if (in("scaled_compute_loss")) settings.loss_scale = 1e-3;
  if (settings.backend == "inductor") {
    if (in("emulate_precision_casts")) settings.inductor_options.emplace_back("emulate_precision_casts=True");
    settings.cudagraphs = shown.device == "cuda" && settings.export_mode.empty() &&
                          !flags.has("--disable-cudagraphs") && !in("disable_cudagraph");
  }
  if (settings.dynamic == "batch" && protocol.config.script_lists(shown, "CI_SKIP_DYNAMIC_BATCH_ONLY"))
    settings.dynamic.clear();
  protocol.config.apply(shown, settings);
  settings.upstream_rule.cosine |= flags.has("--cosine");
  settings.upstream_rule.equal_nan = !flags.has("--float32");
  trial.request.key.dtype = forced_dtype(protocol, shown);
  return trial;
}

// "path:/models/net.py,class:Net"
Trial trial_from_file(const Protocol& protocol, CaseKey shown) {
  static const RE2 kPathFirst("path:(.+),class:(\\w+)");
  static const RE2 kClassFirst("class:(\\w+),path:(.+)");
  const std::string only = protocol.flags.value("--only");
  std::string path;
  if (!RE2::FullMatch(only, kPathFirst, &path, &shown.model) &&
      !RE2::FullMatch(only, kClassFirst, &shown.model, &path)) {
    throw UserError(
        fmt::format("--only takes a model's name or path:FILE.py,class:CLASS, but got '{}'", excerpt(only)));
  }

  Trial trial = trial_for(protocol, shown, {});
  CaseRequest& request = trial.request;
  request.key.suite = "file";
  request.key.model = fmt::format("{}:{}", path, shown.model);
  if (shown.dtype == "float32" && !protocol.flags.has("--float32")) request.key.dtype = kDtypeAsBuilt;
  request.settings.model_file = plan::absolute_model_file(request.key.model);
  request.settings.batch_size = 0;
  return trial;
}

std::string status_by_upstreams_rule(const SuiteConfig& config, const CaseKey& key,
                                     const CaseResult& result) {
  const bool finished = result.status == status::kPass || result.status == status::kFailAccuracy;
  const std::string& status = result.upstream_status;
  if (status.empty()) return finished ? status::kInconclusive : result.status;
  const bool was_compared =
      status == status::kPass || status == status::kFailAccuracy || status == "eager_two_runs_differ";
  if (was_compared && config.lists(key, "non_deterministic")) return status::kPass;
  if (was_compared && key.mode == "training" && config.lists(key, "accuracy.skip.eager_not_deterministic")) {
    return status::kPassDueToSkip;
  }
  return status;
}

bool is_selected(const Protocol& protocol, const plan::NameFilter& filter, const Trial& trial) {
  const Flags& flags = protocol.flags;
  const CaseKey& key = trial.shown;
  if (!filter.admits(key.model) || std::ranges::count(flags.values("--exclude-exact"), key.model) > 0)
    return false;
  const bool is_skipped = !protocol.config.skipped_by(key, trial.request.settings).empty() ||
                          (flags.has("--fast") && protocol.config.lists(key, "slow"));
  return !is_skipped || flags.has("--no-skip");
}

}  // namespace

std::vector<std::string> Protocol::check_flags() const {
  if (!flags.has("--accuracy")) throw UserError("--accuracy is required");
  const bool trains = scenario_of(flags).mode == "training";
  if (!trains && !flags.has("--inference")) throw UserError("one of --training and --inference is required");
  if (trains && flags.has("--export-aot-inductor"))
    throw UserError("--export-aot-inductor supports only --inference");
  if (flags.number("--partition-id", 0, 0) >= flags.number("--total-partitions", 1, 1)) {
    throw UserError("--partition-id counts from 0, and must be less than --total-partitions");
  }
  const std::map<std::string, std::vector<std::string>> choices{{"--rule", {"assay", "upstream"}},
                                                                {"--weights", {"pretrained", "random"}}};
  for (const auto& [flag, valid] : choices) {
    const std::string value = flags.value(flag, valid.front());
    if (std::ranges::count(valid, value) == 0) throw UserError(text::unknown_name(flag, value, valid));
  }
  for (const std::string& option : flags.values("--inductor-config")) {
    if (option.find('=') == std::string::npos)
      throw UserError(fmt::format("--inductor-config takes KEY=VALUE, but got '{}'", excerpt(option)));
  }

  std::vector<std::string> notes = flags.notes();
  const auto note_if = [&](const char* flag, bool is_idle, const char* why) {
    if (flags.has(flag) && is_idle)
      notes.push_back(fmt::format("{} has no effect {}, as upstream", flag, why));
  };
  if (compiler_flag(flags).empty())
    notes.emplace_back("no --backend was given, so Dynamo's graphs run uncompiled, as upstream");
  note_if("--inductor-compile-mode", settings().compile_mode.empty(),
          "without --inductor or --export-aot-inductor");
  note_if("--inductor-config", backend_of(flags) != "inductor", "with this backend");
  note_if("--freezing", !settings().freezing, "except in inference with Inductor");
  note_if("--channels-last", suite != "timm", "outside timm_models");
  note_if("--amp-dtype", !flags.has("--amp"), "without --amp");
  return notes;
}

Settings Protocol::settings() const {
  Settings settings{
      .weights = flags.value("--weights", "pretrained"), .loss = "upstream", .backend = backend_of(flags)};
  settings.channels_last = suite == "timm" && flags.has("--channels-last");
  settings.fullgraph = flags.has("--nopython");
  if (flags.has("--dynamic-shapes")) settings.dynamic = "all";
  if (flags.has("--dynamic-batch-only")) settings.dynamic = "batch";
  if (flags.has("--export")) settings.export_mode = "export";
  if (flags.has("--export-aot-inductor")) settings.export_mode = "aot_inductor";
  settings.iterations = settings.export_mode.empty() ? flags.number("--iterations", 1, 2) : 1;
  if (flags.has("--checks")) settings.checks = plan::checked_checks(flags.values("--checks"));
  std::ranges::transform(flags.values("--preload"), std::back_inserter(settings.preloads),
                         plan::checked_preload);
  if (flags.has("--torchbench"))
    settings.torchbench_dir = std::filesystem::absolute(flags.value("--torchbench")).string();
  if (settings.backend != "inductor") return settings;

  settings.freezing = flags.has("--freezing") && flags.has("--inference");
  if (!flags.has("--backend")) settings.compile_mode = flags.value("--inductor-compile-mode");
  const std::map<std::string, std::string> switches{
      {"--disable-split-reductions", "split_reductions"},
      {"--disable-persistent-reductions", "triton.persistent_reductions"},
      {"--disable-divisible-by-16", "triton.divisible_by_16"}};
  for (const auto& [flag, option] : switches) {
    if (flags.has(flag)) settings.inductor_options.push_back(option + "=False");
  }
  std::ranges::copy(flags.values("--inductor-config"), std::back_inserter(settings.inductor_options));
  return settings;
}

std::vector<Trial> Protocol::trials(std::vector<std::string> names,
                                    const std::vector<std::string>& devices) const {
  const std::string only = flags.value("--only");
  names = flags.has("--only") ? std::vector{only}
                              : partition(std::move(names), flags.number("--total-partitions", 1, 1),
                                          flags.number("--partition-id", 0, 0));
  std::vector<ListedModel> sizes;
  if (flags.has("--batch-size-file"))
    sizes = read_model_list(read_text_file(flags.value("--batch-size-file"), kMaxSettingsFileBytes));

  const plan::NameFilter filter(flags.values("--filter"), flags.values("--exclude"));
  std::vector<Trial> trials;
  const CaseKey scenario = scenario_of(flags);
  for (const std::string& name : names) {
    for (const std::string& device : devices) {
      const CaseKey shown{suite, name, dtype_on(scenario.dtype, device), scenario.mode, device};
      Trial trial = only.find(':') == std::string::npos ? trial_for(*this, shown, sizes)
                                                        : trial_from_file(*this, shown);
      if (flags.has("--only") || is_selected(*this, filter, trial)) trials.push_back(std::move(trial));
    }
  }
  return trials;
}

std::string Protocol::status_of(const Trial& trial, const CaseResult& result) const {
  if (trial.too_large) return status::kPassDueToSkip;
  const std::string status = flags.value("--rule") == "upstream"
                                 ? status_by_upstreams_rule(config, trial.shown, result)
                                 : result.status;
  if (status == status::kFailAccuracy && flags.has("--skip-accuracy-check")) return status::kPassDueToSkip;
  return status == status::kPass && !flags.unchecked().empty() ? status::kInconclusive : status;
}

std::string Protocol::default_output_name() const {
  if (flags.has("--inductor")) return "inductor.csv";
  if (flags.has("--export")) return "export.csv";
  // For AOTInductor, upstream formats a backend of None.
  return compiler_flag(flags).empty() ? "coverage.csv"
                                      : fmt::format("accuracy_{}.csv", flags.value("--backend", "None"));
}

std::vector<std::string> partition(std::vector<std::string> names, int total, int id) {
  std::ranges::sort(names);
  const std::ptrdiff_t block = std::ssize(names) / total;
  return {names.begin() + block * id, id + 1 < total ? names.begin() + block * (id + 1) : names.end()};
}

}  // namespace assay::upstream
