#include <gmock/gmock.h>

#include <random>

#include "app/text/strings.h"
#include "app/upstream/request.h"
#include "formats/refusal.h"

namespace assay::upstream {
namespace {

Request request_for(std::string_view line) {
  const auto words = split_on(line, " ");
  return parse_request({words.begin(), words.end()});
}

Trial only_trial(const std::string& line, const char* yaml = "", const char* script = "") {
  Request request = request_for(line);
  request.protocol.config.add_yaml(request.protocol.suite, decode_text("s.yaml", yaml));
  request.protocol.config.add_script(decode_text("common.py", script));
  return request.protocol.trials({}, request.devices).at(0);
}

TEST(UpstreamFlags, FollowArgparse) {
  const Flags flags = Flags::parse(
      {"--accu", "--train", "-n10", "-d", "cpu", "--device=xpu", "-kres", "--batch_size", "3", "--cold"});
  EXPECT_TRUE(flags.has("--accuracy") && flags.has("--training") && flags.has("--cold-start-latency"));
  EXPECT_THAT(flags.values("--devices"), testing::ElementsAre("cpu", "xpu"));
  EXPECT_EQ(flags.value("--filter"), "res");
  EXPECT_EQ(flags.number("--batch-size", 1, 0), 3);
}

TEST(UpstreamFlags, MayFollowTheInterpreter) {
  EXPECT_EQ(request_for("python dynamo/timm_models.py --accuracy --inference").protocol.suite, "timm");
}

TEST(UpstreamFlags, MistakesAreNamed) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"--training--only net", "did you mean '--training --only'?"},
      {"--inference --bflaot16", "did you mean '--bfloat16'?"},
      {"--inference --float", "could be --float16, --float32"},
      {"--inference --performance", "--performance is not supported: Assay checks accuracy"},
      {"--inference --only", "--only needs a value"},
      {"--inference --amp --float16", "exclude each other"},
      {"--inference --inductor --backend=eager", "exclude each other"},
      {"--training --export-aot-inductor", "only --inference"},
      {"--inference --iterations two", "whole number"},
      {"--inference --total-partitions 2 --partition-id 2", "counts from 0"},
      {"--float32", "--training and --inference"},
  };
  for (const auto& mistake : mistakes) {
    expect_refusal([&] { request_for("timm_models --accuracy " + mistake.first); }, mistake.second);
  }
}

TEST(UpstreamFlags, ThoseWithoutEffectGetANote) {
  EXPECT_THAT(
      request_for("torchbench --accuracy --training --backend=inductor -n10 --minify --freezing").notes,
      testing::ElementsAre(testing::StartsWith("--minify"), testing::StartsWith("--freezing")));
}

TEST(UpstreamProtocol, SetsUpTheStepAsUpstreamDoes) {
  const std::string training = " --accuracy --training --amp --backend=inductor --only net";
  const Trial on_gpu = only_trial("timm_models -d cuda" + training);
  const Settings& settings = on_gpu.request.settings;
  EXPECT_EQ(on_gpu.request.key, (CaseKey{"timm", "net", "amp_fp16", "training", "cuda"}));
  EXPECT_EQ(std::tuple(settings.loss, settings.iterations, settings.batch_size, settings.optimizer,
                       settings.cudagraphs),
            std::tuple("upstream", 2, 8, "adam", true));

  const Trial on_cpu = only_trial("huggingface -d cpu" + training, "only_inference: [net]");
  EXPECT_EQ(on_cpu.request.key.dtype, "amp_bf16");
  EXPECT_EQ(on_cpu.request.settings.optimizer, "");
  EXPECT_EQ(on_cpu.request.settings.batch_size, 1);
  EXPECT_TRUE(on_cpu.request.settings.eval_mode);

  const Trial listed = only_trial("torchbench -d cuda" + training,
                                  "only_training: [net]\nonly_fp32: [net]\nscaled_compute_loss: [net]",
                                  "BENCHMARK_USE_SGD = {\n  # vision\n  \"net\",\n}\n");
  EXPECT_EQ(std::pair(listed.request.key.dtype, listed.shown.dtype),
            (std::pair<std::string, std::string>("float32", "amp_fp16")));
  EXPECT_EQ(listed.request.settings.optimizer, "sgd");
  EXPECT_EQ(listed.request.settings.loss_scale, 1e-3);
  EXPECT_TRUE(listed.request.settings.train_mode);
}

TEST(UpstreamProtocol, ExportsAndFreezes) {
  const Settings settings =
      only_trial("timm --accuracy --inference -d cuda --export-aot-inductor --freezing --cosine --only net")
          .request.settings;
  EXPECT_EQ(std::tuple(settings.export_mode, settings.backend, settings.iterations, settings.freezing,
                       settings.upstream_rule.cosine),
            std::tuple("aot_inductor", "inductor", 1, true, true));
}

TEST(UpstreamProtocol, RuleChoosesWhoseStatusIsShown) {
  const auto shown = [](const std::string& flags, const char* status, const char* upstream_status) {
    const Request request = request_for("timm --accuracy --inference " + flags);
    return request.protocol.status_of({}, {.status = status, .upstream_status = upstream_status});
  };
  EXPECT_EQ(shown("", "pass", "fail_accuracy"), "pass");
  EXPECT_EQ(shown("--rule upstream", "pass", "fail_accuracy"), "fail_accuracy");
  EXPECT_EQ(shown("--rule upstream", "fail_accuracy", "pass"), "pass");
  EXPECT_EQ(shown("--rule upstream", "pass", ""), "inconclusive");
  EXPECT_EQ(shown("--rule upstream", "timeout", ""), "timeout");
  EXPECT_EQ(shown("--rule upstream --batch-invariant", "inconclusive", "pass"), "inconclusive");
  EXPECT_EQ(shown("--skip-accuracy-check", "fail_accuracy", "pass"), "pass_due_to_skip");
}

TEST(UpstreamProtocol, CutsPartitionsBeforeFiltering) {
  const Request request = request_for(
      "timm --accuracy --inference --total-partitions 2 --partition-id 1 -k NET -x e$ --exclude-exact net_d");
  const auto trials = request.protocol.trials({"net_e", "net_d", "net_c", "net_b", "net_a"}, {"cpu"});
  ASSERT_EQ(trials.size(), 1U);
  EXPECT_EQ(trials[0].shown.model, "net_c");
}

TEST(UpstreamProtocol, PartitionsHoldEveryNameOnce) {
  std::mt19937 random(4);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<std::string> names(random() % 40);
    for (std::string& name : names) name = std::to_string(random());
    const int total = 1 + static_cast<int>(random() % 16);
    std::vector<std::string> joined;
    for (int id = 0; id < total; ++id)
      std::ranges::copy(partition(names, total, id), std::back_inserter(joined));
    std::ranges::sort(names);
    ASSERT_EQ(joined, names);
  }
}

TEST(UpstreamWrapper, TakesTheTenArguments) {
  const Request request = parse_request(
      {"timm_models", "amp_bf16", "training", "accuracy", "xpu", "3", "dynamic", "4", "1", " -k a -k b"});
  EXPECT_EQ(request.csv,
            std::filesystem::absolute(
                "inductor_log/timm_models/amp_bf16/inductor_timm_models_amp_bf16_training_xpu_accuracy.csv"));
  EXPECT_EQ(request.card_log.filename(), "inductor_timm_models_amp_bf16_training_xpu_accuracy_card3.log");
  EXPECT_EQ(request.options.engine.variables.at("ZE_AFFINITY_MASK"), "3");
  EXPECT_EQ(request.options.engine.timeout_seconds, 10800);
  EXPECT_EQ(request.options.settings.dynamic, "batch");
  EXPECT_EQ(request.protocol.flags.value("--partition-id"), "1");
  EXPECT_THAT(request.protocol.flags.values("--filter"), testing::ElementsAre("a", "b"));
  expect_refusal([] { request_for("torchbench float32 inference performance"); },
                 "--performance is not supported");
}

}  // namespace
}  // namespace assay::upstream
