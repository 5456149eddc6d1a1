#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "app/formats/model_list.h"
#include "app/formats/scenario.h"
#include "app/formats/suite_config.h"
#include "app/formats/table.h"
#include "app/platform/temporary_folder.h"
#include "app/text/strings.h"
#include "formats/refusal.h"

namespace assay {
namespace {

std::string as_utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\uFEFF" + std::u16string(text)) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(TextFile, ReadsTheSameHoweverItWasSaved) {
  for (const std::string& bytes : {std::string("\xEF\xBB\xBFé,b\r\n\r\nc🔴\r\n"), std::string("é,b\r\rc🔴\r"),
                                   as_utf16(u"é,b\r\n\r\nc🔴\r\n", false), as_utf16(u"é,b\n\nc🔴\n", true)}) {
    const TextFile file = decode_text("f", bytes);
    EXPECT_EQ(file.text, "é,b\n\nc🔴\n");
    EXPECT_EQ(file.lines().at(1).number, 3);
  }
}

TEST(TextFile, RefusesWhatIsNotTextOrIsTooLarge) {
  expect_refusal([] { decode_text("book.xlsx", std::string("PK\3\4\0\0", 6)); },
                 "book.xlsx:1: not a text file");
  const platform::TemporaryFolder folder;
  const auto path = folder.path() / "huge.log";
  expect_refusal([&] { read_text_file(path); }, "huge.log: no such file");
  std::ofstream(path) << "x";
  std::filesystem::resize_file(path, kMaxTextFileBytes + 1);
  expect_refusal([&] { read_text_file(path); }, "limit of 256 MiB");
}

TEST(Table, AnyCellsSurviveQuotingAndSplitting) {
  std::mt19937 random(1);
  constexpr std::string_view kAlphabet = "ab,;\t\" #";
  for (int trial = 0; trial < 2000; ++trial) {
    const char separator = kCellSeparators.at(random() % 3);
    std::vector<std::string> written(1 + random() % 5);
    std::string line;
    for (std::string& cell : written) {
      for (auto length = random() % 6; length > 0; --length) cell += kAlphabet[random() % kAlphabet.size()];
      cell = trimmed(cell);
      line += quoted_cell(cell, separator) + separator;
    }
    line.pop_back();
    std::vector<std::string> read;
    for (const Cell& cell : split_row(line, separator)) read.push_back(cell.text);
    ASSERT_EQ(read, written) << line;
  }
}

TEST(ModelList, TakesEverySpellingOfARow) {
  const auto models =
      read_model_list(decode_text("f",
                                  "Nightly models\nname;size\n# slow\nnet_a 128\norg/Net-1.5B, "
                                  "16\n;;\n\"net_c\";\"1,024\";\nnet_a 4\nnet_d"));
  std::string read;
  for (const ListedModel& model : models) read += model.name + "=" + std::to_string(model.batch_size) + " ";
  EXPECT_EQ(read, "net_a=128 org/Net-1.5B=16 net_c=1024 net_d=0 ");
  expect_refusal([] { read_model_list(decode_text("f", "net_a 8\nnet_b large\n")); },
                 "f:2: expected a model's name");
  expect_refusal([] { read_model_list(decode_text("f", "two words,8\nnet_b,4\n")); }, "f:1: expected");
  expect_refusal([] { read_model_list(decode_text("f", ",8\n")); }, "f:1: expected");
  expect_refusal([] { read_model_list(decode_text("f", "# none\n")); }, "lists no models");
}

TEST(Scenario, ComesFromAFilesNameOrFolders) {
  EXPECT_EQ(scenario_of_file("x/inductor_timm_models_amp_bf16_training_xpu_accuracy_card0.log"),
            (CaseKey{"timm", "", "amp_bf16", "training", "xpu"}));
  EXPECT_EQ(scenario_of_file("inductor-results-huggingface-bfloat16-inference-xpu-accuracy.csv"),
            (CaseKey{"huggingface", "", "bfloat16", "inference", "xpu"}));
  EXPECT_EQ(scenario_of_file("old_training_runs/torchbench/float16/out.csv"),
            (CaseKey{"torchbench", "", "float16", "", ""}));
}

constexpr const char* kSuiteYaml = R"(
big: &BIG
  - large_net
skip:
  all: [~, broken_net]
  device: {cpu: [*BIG], cuda: }
  test: {training: [frozen_net]}
  control_flow: [loop_net]
tolerance:
  even_higher: [noisy_net]
  higher_amp: [amp_net]
  higher_bf16_xpu: [noisy_net]
  cosine: [loop_net]
  use_iou_for_bool_masks: [mask_net, large_net]
  iou_thresholds: {mask_net: 0.9}
require_larger_multiplier_for_smaller_tensor: [amp_net]
accuracy: {max_batch_size: {large_net: 2}}
)";

SuiteConfig sample_suite_config() {
  SuiteConfig config;
  for (const char* suite : {"timm", "torchbench"}) config.add_yaml(suite, decode_text("s.yaml", kSuiteYaml));
  return config;
}

Settings configured_settings(const CaseKey& key) {
  Settings settings;
  sample_suite_config().apply(key, settings);
  return settings;
}

TEST(SuiteConfig, SkipsOnlyWhereAListApplies) {
  const SuiteConfig config = sample_suite_config();
  EXPECT_EQ(config.skipped_by({"timm", "large_net", "float32", "inference", "cpu"}, {}), "skip.device.cpu");
  EXPECT_EQ(config.skipped_by({"timm", "large_net", "float32", "inference", "cuda"}, {}), "");
  EXPECT_EQ(config.skipped_by({"huggingface", "broken_net", "float32", "inference", "cpu"}, {}), "");
  EXPECT_EQ(config.skipped_by({"timm", "frozen_net", "float32", "training", "cpu"}, {}),
            "skip.test.training");
  EXPECT_EQ(
      config.skipped_by({"timm", "loop_net", "float32", "inference", "cpu"}, {.export_mode = "aot_inductor"}),
      "skip.control_flow");
}

TEST(SuiteConfig, GivesUpstreamsTolerances) {
  const std::vector<std::pair<CaseKey, double>> table{
      {{"timm", "noisy_net", "float32", "inference", "cpu"}, 1e-3},
      {{"timm", "noisy_net", "float32", "training", "cpu"}, 8e-2},
      {{"timm", "amp_net", "amp_fp16", "training", "cuda"}, 4e-2},
      {{"timm", "amp_net", "float16", "training", "cuda"}, 1e-2},
      {{"huggingface", "any", "bfloat16", "training", "cpu"}, 1e-2},
      {{"torchbench", "noisy_net", "amp_bf16", "inference", "cpu"}, 8e-2},
      {{"torchbench", "noisy_net", "bfloat16", "inference", "xpu"}, 8e-2},
      {{"torchbench", "noisy_net", "bfloat16", "inference", "cuda"}, 1e-4},
      {{"torchbench", "noisy_net", "float32", "training", "cpu"}, 1e-4},
      {{"file", "net.py", "float32", "training", "cuda"}, 1e-3},
  };
  for (const auto& [key, tolerance] : table) {
    EXPECT_EQ(configured_settings(key).upstream_rule.tolerance, tolerance)
        << key.suite << key.model << key.dtype << key.mode;
  }
  EXPECT_TRUE(
      configured_settings({"torchbench", "loop_net", "float32", "training", "cuda"}).upstream_rule.cosine);
  EXPECT_TRUE(configured_settings({"timm", "amp_net"}).upstream_rule.larger_multiplier);
  EXPECT_EQ(configured_settings({"torchbench", "mask_net"}).upstream_rule.iou_threshold, 0.9);
  EXPECT_EQ(configured_settings({"torchbench", "large_net"}).upstream_rule.iou_threshold, 0.99);
  EXPECT_EQ(configured_settings({"torchbench", "large_net"}).batch_size, 2);
}

TEST(SuiteConfig, NamesTheLineOfBadOrEndlessYaml) {
  const auto add = [](const char* text) { SuiteConfig().add_yaml("timm", decode_text("s.yaml", text)); };
  expect_refusal([&] { add("skip:\n  all:\n    - *MISSING\n"); }, "s.yaml:3:");
  expect_refusal([&] { add("skip: &LOOP\n  - *LOOP\n"); }, "more than 32 levels");
  expect_refusal([&] { add(("skip: " + std::string(3000, '[')).c_str()); }, "s.yaml:1: more than 32 levels");
}

}  // namespace
}  // namespace assay
