#include "app/upstream/invocation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "app/formats/scenario.h"
#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::upstream {
namespace {

void require_among(const char* kind, const std::string& value, const std::vector<std::string>& valid) {
  if (std::ranges::count(valid, value) == 0) throw UserError(text::unknown_name(kind, excerpt(value), valid));
}

}  // namespace

std::string suite_of_script(const std::string& word) {
  std::string name = word.substr(word.find_last_of("/\\") + 1);
  if (name.ends_with(".py")) name.resize(name.size() - 3);
  return suite_named(name);
}

WrapperCall expand_wrapper_call(std::vector<std::string> arguments) {
  constexpr std::array kDefaults{"huggingface", "float32", "inference", "accuracy", "xpu",
                                 "0",           "static",  "",          "",         ""};
  if (arguments.size() > kDefaults.size()) {
    throw UserError(
        fmt::format("inductor_xpu_test.sh takes at most 10 arguments, but got {}", arguments.size()));
  }
  arguments.resize(kDefaults.size());
  for (std::size_t i = 0; i < kDefaults.size(); ++i) {
    if (arguments[i].empty()) arguments[i] = kDefaults.at(i);
  }
  enum Position { kSuite, kDtype, kMode, kScenario, kDevice, kCard, kShape, kShards, kShard, kModel };
  const std::string& dtype = arguments[kDtype];
  WrapperCall call{.suite = suite_of_script(arguments[kSuite]), .card = arguments[kCard]};
  if (call.suite.empty())
    require_among("suite", arguments[kSuite], {"timm_models", "torchbench", "huggingface"});
  require_among("dtype", dtype, {"float32", "bfloat16", "float16", "amp", "amp_bf16", "amp_fp16"});
  require_among("mode", arguments[kMode], {"inference", "training"});
  require_among("scenario", arguments[kScenario], {"accuracy", "performance"});
  require_among("shape", arguments[kShape], {"static", "dynamic"});
  if (call.card.find_first_not_of("0123456789.,") != std::string::npos) {
    throw UserError(fmt::format("the card is a device's index, but got '{}'", excerpt(call.card)));
  }

  const auto add = [&](const std::vector<std::string>& words) {
    call.flags.insert(call.flags.end(), words.begin(), words.end());
  };
  add({"--" + arguments[kScenario], "--" + arguments[kMode], "--device=" + arguments[kDevice],
       "--backend=inductor", "--cold-start-latency", "--timeout=10800", "--disable-cudagraphs"});
  if (dtype.starts_with("amp_")) {
    add({"--amp", dtype == "amp_bf16" ? "--amp-dtype=bfloat16" : "--amp-dtype=float16"});
  } else {
    add({"--" + dtype});
  }
  if (arguments[kShape] == "dynamic") add({"--dynamic-shapes", "--dynamic-batch-only"});
  const bool is_sharded = !arguments[kShard].empty() && !arguments[kShards].empty() &&
                          arguments[kShards] != "0" && arguments[kShards] != "1";
  if (is_sharded) add({"--total-partitions=" + arguments[kShards], "--partition-id=" + arguments[kShard]});
  if ((" " + arguments[kModel]).find(" -k ") != std::string::npos) {
    for (const std::string_view word : split_on(arguments[kModel], " ")) call.flags.emplace_back(word);
  } else if (!arguments[kModel].empty()) {
    add({"--only=" + arguments[kModel]});
  }
  const std::string suite = upstream_suite_name(call.suite);
  call.stem = std::filesystem::path("inductor_log") / suite / dtype /
              fmt::format("inductor_{}_{}_{}_{}_{}", suite, dtype, arguments[kMode], arguments[kDevice],
                          arguments[kScenario]);
  return call;
}

CaseKey scenario_of(const Flags& flags) {
  const auto name_of_flag = [](const std::string& flag) { return flag.empty() ? flag : flag.substr(2); };
  CaseKey key{.dtype = name_of_flag(flags.one_of({"--float32", "--float16", "--bfloat16", "--amp"})),
              .mode = name_of_flag(flags.one_of({"--training", "--inference"})),
              .device = flags.value("--devices")};
  if (key.dtype.empty()) key.dtype = "float32";
  if (flags.has("--amp-dtype")) {
    require_among("--amp-dtype", flags.value("--amp-dtype"), {"bfloat16", "float16"});
    if (key.dtype == kDefaultAmp) key.dtype = dtype_named("amp_" + flags.value("--amp-dtype"));
  }
  return key;
}

}  // namespace assay::upstream
