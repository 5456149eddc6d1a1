#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "app/expect/summary.h"
#include "app/import/ledger.h"
#include "app/import/thread_reader.h"
#include "formats/refusal.h"

namespace assay::import {
namespace {

struct ReadBack {
  Thread thread;
  std::vector<CaseResult> cases;

  // One line a case, with its earlier statuses before the present one.
  [[nodiscard]] std::string lines() const {
    std::string text = "\n";
    for (const CaseResult& each : cases) {
      const CaseKey& key = each.key;
      text += fmt::format("{} {} {} {} {} ", key.suite, key.model, key.dtype, key.mode, key.device);
      for (const std::string& status : each.history) text += status + ">";
      text += each.status + "\n";
    }
    for (const std::string& line : thread.not_understood)
      text += "? " + line.substr(0, line.find(' ')) + "\n";
    return text;
  }
};

ReadBack read_back(const std::string& text, const std::string& name = "r.txt") {
  ModelNames names({{"torchbench", {"alexnet", "vgg16"}}, {"huggingface", {"BertForMaskedLM"}}});
  for (const char* known : {"net_a", "net_b"}) names.add(known);
  const TextFile file = decode_text(name, text);
  Thread thread = ThreadReader(file, {}, names).read();
  std::vector<CaseResult> cases = cases_of(thread);
  return {thread, cases};
}

TEST(Import, ResultCsvWithTagsPaddingAndRepeats) {
  const ReadBack read = read_back(
      "dev,name,batch_size,tag,accuracy,calls_captured\nxpu,net_a,8,main,fail_accuracy,9\nxpu,net_b,0,"
      "timeout,0,0\n"
      "xpu,net_c,8,main,odd_status,9\nxpu,net_a,8,main,pass,9\n",
      "inductor_timm_models_amp_bf16_training_xpu_accuracy.csv");
  EXPECT_EQ(read.lines(), R"(
timm net_a amp_bf16 training xpu fail_accuracy>pass
timm net_b amp_bf16 training xpu timeout
timm net_c amp_bf16 training xpu odd_status
)");
  EXPECT_EQ(read.cases[0].batch_size, 8);
}

TEST(Import, ConcatenatedCsvTakesEachRowsScenarioFromItsLastField) {
  EXPECT_EQ(read_back("dev,name,batch_size,accuracy,inductor_torchbench_float16_inference_xpu_accuracy.csv\n"
                      "xpu,net_a,4,pass,inductor_torchbench_float16_inference_xpu_accuracy.csv\n"
                      "dev,name,batch_size,accuracy,n,inductor_huggingface_amp_training_cpu_accuracy.csv\n"
                      "cpu,org/Net,1,OOM,3,inductor_huggingface_amp_training_cpu_accuracy.csv\n",
                      "summary_accuracy.csv")
                .lines(),
            R"(
torchbench net_a float16 inference xpu pass
huggingface org/Net amp_bf16 training cpu OOM
)");
}

TEST(Import, ADamagedCsvIsRefusedWithItsLine) {
  expect_refusal([] { read_back("dev,name,batch_size,accuracy\ncpu,a,4,pass\ncpu,b,4,fail_acc", "r.csv"); },
                 "r.csv:3: the file ends in the middle");
  expect_refusal([] { read_back("dev,name,batch_size,accuracy\ncpu,a\ncpu,b,4,pass\n", "r.csv"); },
                 "r.csv:2: the row has 2");
}

TEST(Import, ConsoleLog) {
  const ReadBack read = read_back(R"(loading model: 0it [00:01, ?it/s]
cuda train net_a                              
WARNING:common:float16 failed in the fusion pass
E0101 00:00:00.000000 1 torch/_dynamo/utils.py:9] RMSE (res-fp64): 0.50000, (ref-fp64): 0.00100 and shape=torch.Size([4]). res.dtype: torch.bfloat16, multiplier: 3.000000, tol: 0.010000
E0101 00:00:00.000000 1 torch/_dynamo/utils.py:9] Accuracy failed for key name fc.bias.grad
fail_accuracy
cuda train net_b
Traceback (most recent call last):
    pass
fail_to_run
cuda train net_c
running the last pass
Run failed with return code:  -11
2026-01-01T00:00:00.0000000Z cuda train net_d
note: another rule says fail_accuracy
2026-01-01T00:00:00.0000000Z pass
accuracy            pass_rate=25.00%
cuda train net_e
)",
                                  "inductor_timm_models_bfloat16_training_cuda_accuracy_card0.log");
  EXPECT_EQ(read.lines(), R"(
timm net_a bfloat16 training cuda fail_accuracy
timm net_b bfloat16 training cuda fail_to_run
timm net_c bfloat16 training cuda infra_error
timm net_d bfloat16 training cuda pass
timm net_e bfloat16 training cuda not_run
)");
  EXPECT_THAT(read.cases[0].upstream_detail,
              testing::MatchesRegex("RMSE .*0.50000.*tol: 0.010000; .*fc.bias.grad"));
}

TEST(Import, ALogWhoseLinesWereJoinedTakesItsScenarioFromTheTitle) {
  const ReadBack read = read_back(R"([Release/9.1.0] Timm model net_a amp_fp16 inference got fail_accuracy #4
someone commented 2 days ago
xpu eval net_a
(I): spills E0101 utils.py:1] RMSE (res-fp64): 0.00200, (ref-fp64): 0.00010 and shape=torch.Size([2]). tol: 0.001000 fail_accuracy
other commented 1 day ago
It works for me. xpu eval net_a (I): no spills pass
)");
  EXPECT_EQ(read.lines(), "\ntimm net_a amp_fp16 inference xpu fail_accuracy>pass\n");
  EXPECT_THAT(read.cases[0].notes[0],
              testing::HasSubstr("was fail_accuracy at r.txt:3: RMSE (res-fp64): 0.00200"));
}

TEST(Import, SummaryBlocksEditedByHand) {
  const ReadBack read =
      read_back(R"(python benchmarks/dynamo/torchbench.py --accuracy --float16 -d xpu --training--only net_a
==== Summary for torchbench bfloat16 inference accuracy ====
Real failed models: 9 [['net_a', 'fail_accuracy'], [‘net_b’, ‘OOM’]
Warning timeout models: 1 , ['net_c']
==== Summary for torchbench float32 training accuracy ==== Total models: 3 Real failed models: 2 , [["net_a", "odd"],
  ['net_d', 'fail_to_run']]
Not run/in models: 1 , [['net_e', 'N/A']]
Expected failed models: 2 , [['net_f', 'timeout'], ['net_g', 'fail_acc
)");
  EXPECT_EQ(read.lines(), R"(
torchbench net_a bfloat16 inference xpu fail_accuracy
torchbench net_b bfloat16 inference xpu OOM
torchbench net_c bfloat16 inference xpu timeout
torchbench net_a float32 training xpu odd
torchbench net_d float32 training xpu fail_to_run
torchbench net_e float32 training xpu not_run
torchbench net_f float32 training xpu timeout
? r.txt:8:
)");
  EXPECT_THAT(read.thread.remarks,
              testing::ElementsAre(testing::HasSubstr("r.txt:3: says 9 models but lists 2")));
}

TEST(Import, ScenarioListsAndTheirRevisions) {
  EXPECT_EQ(read_back(R"([timm] nightly failures
Modes: inference and training. Data types: amp_bf16
===== Failed in every scenario =====
net_a  infra_error
===== Failed models in amp_bf16 =====
training:
name    accuracy
net_b   fail_accuracy
net_c	fail_accuracy
net_x  went wrong somehow
bash inductor_xpu_test.sh torchbench $dtype $mode accuracy xpu 0 static 1 0 $model
CPU op-mode(s): 32-bit, 64-bit
[one]
These failures are fixed with this setup:
some/fork  dev/branch-3.0 0123456789abcdef0123456789abcdef01234567
===== Failed models in amp_bf16 =====
training:
net_b   fail_accuracy
[two]
> net_b   fail_accuracy
Did net_c pass in float32?
amp_bf16 inference:
fail_to_run: net_a (https://example.org/1), net_d failed to load: net_e
)")
                .lines(),
            R"(
timm net_a amp_bf16 inference xpu infra_error>fail_to_run
timm net_a amp_bf16 training xpu infra_error
timm net_b amp_bf16 training xpu fail_accuracy>pass
timm net_c amp_bf16 training xpu fail_accuracy
timm net_d amp_bf16 inference xpu fail_to_run
timm net_e amp_bf16 inference xpu failed to load
? r.txt:10:
)");
}

TEST(Import, Tables) {
  EXPECT_EQ(read_back(R"(Category | Model | Dtype | Mode | Accuracy
-- | -- | -- | -- | --
timm_models_bf16_training | `net_a` | | | 🔴 fail_accuracy
torchbench | net_b | fp16, fp32 | eval | timeout
torchbench | net_c | int3 | eval | timeout

And by scenario:

| model | float16 training | amp_bf16_inference |
|---|---|---|
| BertForMaskedLM | PASS | fail_to_run |

Thanks, all.
)")
                .lines(),
            R"(
timm net_a bfloat16 training unknown fail_accuracy
torchbench net_b float16 inference unknown timeout
torchbench net_b float32 inference unknown timeout
huggingface BertForMaskedLM float16 training unknown pass
huggingface BertForMaskedLM amp_bf16 inference unknown fail_to_run
? r.txt:5:
)");
}

TEST(Import, ModelsWithRemarksOrScenariosOfTheirOwn) {
  EXPECT_EQ(read_back(R"(Torchbench model net_a got fail_accuracy
Models `net_a` (bfloat16_inference) and net_b (float16_train/float32_train) got fail_to_run.
==== Summary for torchbench amp_fp16 training accuracy ====
num_total: 46
alexnet ([ERROR] Accuracy failed for key name logits)
net_c (only sometimes)
2) **[['net_d', 'timeout']]** https://example.org/4
suite | category | name | new | reference | result
timm_models | timm_models_float32_training | net_e | OOM | pass | new_fail
)")
                .lines(),
            R"(
torchbench net_a bfloat16 inference unknown fail_accuracy>fail_to_run
torchbench net_b float16 training unknown fail_to_run
torchbench net_b float32 training unknown fail_to_run
torchbench net_d amp_fp16 training unknown timeout
timm net_e float32 training unknown OOM
? r.txt:5:
? r.txt:6:
)");
}

TEST(Import, AnAutocastDtypeIsReadWhole) {
  const std::vector<std::pair<std::string, std::string>> spellings{
      {"amp-fp16", "amp_fp16"},
      {"AMP (bf16)", "amp_bf16"},
      {"bf16_amp", "amp_bf16"},
      {"amp_fp16/bf16", "amp_fp16 amp_bf16"},
      {"amp_bf16/bf16", "amp_bf16 bfloat16"},
      {"amp_fp16/bfloat16", "amp_fp16 bfloat16"},
      {"bfloat16 amp fp16 amp bf16", "bfloat16 amp_fp16 amp_bf16"},
      {"int8", "int8"},
  };
  for (const auto& [written, meant] : spellings) {
    for (const char* form :
         {"float32 training:\n{} training:\nvgg16 fail_accuracy\n", "{} training: vgg16 fail_accuracy\n",
          "Model vgg16 got fail_accuracy in {} training\n",
          "model | dtype | status\nvgg16 | {} | fail_accuracy\n"}) {
      std::vector<std::string> dtypes;
      for (const CaseResult& each : read_back(fmt::format(fmt::runtime(form), written)).cases)
        dtypes.push_back(each.key.dtype);
      EXPECT_EQ(fmt::format("{}", fmt::join(dtypes, " ")), meant) << written << " in " << form;
    }
  }
}

TEST(Import, AnUnknownWordIsAModelOnlyWhereOneMustStand) {
  const ReadBack read = read_back(R"([Rig_7] fail_accuracy in torchbench training
| Rig_7 | Timm | |
| Rig_8 | Torchbench | alexnet (eager_fp16/bf16)   vgg16 (eager_amp_fp16/bf16) |
torchbench float32:
vgg16 fail_to_run on Rig_7
Rig_8
fail_to_run: new_1, new_2
new_3 timeout
alexnet in fp16 and vgg16 in bf16 got eager_fail_to_run
)");
  EXPECT_EQ(read.lines(), R"(
torchbench alexnet float16 training unknown fail_accuracy
torchbench alexnet bfloat16 training unknown fail_accuracy
torchbench vgg16 amp_fp16 training unknown fail_accuracy
torchbench vgg16 amp_bf16 training unknown fail_accuracy
torchbench vgg16 float32 training unknown fail_to_run
torchbench new_1 float32 training unknown fail_to_run
torchbench new_2 float32 training unknown fail_to_run
torchbench new_3 float32 training unknown timeout
? r.txt:1:
? r.txt:2:
? r.txt:5:
? r.txt:6:
? r.txt:9:
)");
  EXPECT_THAT(read.thread.remarks, testing::Contains("r.txt:8: took new_3 for a model"));
}

TEST(Import, OfTwoStatusColumnsTheNewOneIsReadOrNeither) {
  const auto outcome = [](const std::string& titles) {
    const ReadBack read = read_back("Model | Dtype | " + titles + "\nvgg16 | fp16 | PASS | fail_to_run\n");
    return read.cases.empty() ? read.lines() : read.cases[0].status;
  };
  EXPECT_EQ(outcome("Baseline(last release) | Target(weekly)"), "fail_to_run");
  EXPECT_EQ(outcome("Expected | Actual"), "fail_to_run");
  EXPECT_EQ(outcome("Expected Result | Result"), "fail_to_run");
  EXPECT_EQ(outcome("Status | Tonight"), "\n? r.txt:2:\n");
  EXPECT_EQ(read_back("Model | Status\nvgg16 | pass (fail_accuracy on one card)\n").lines(),
            "\n? r.txt:2:\n");
  EXPECT_EQ(outcome("Monday | Tuesday"), "\n? r.txt:2:\n");
}

TEST(Import, AnotherBackendsRowDoesNotReplaceAFailure) {
  const ReadBack read =
      read_back("name,backend,accuracy\nvgg16,one,fail_accuracy\nvgg16,two,pass\n", "r.csv");
  EXPECT_EQ(read.cases.at(0).status, "fail_accuracy");
  EXPECT_THAT(read.thread.remarks,
              testing::ElementsAre(testing::HasSubstr("r.csv:3: vgg16 has two results")));
}

TEST(Import, TimeStampsHideNoStatus) {
  for (const char* stamp : {"[2026-08-01T03:12:44.123Z] ", "2026-08-01 03:12:44,123 ", "03:12:44  ",
                            "[03:12:44] ", "job\tstep\t2026-08-01T03:12:44.1234567Z ", "Aug  1 03:12:44 "}) {
    const auto log =
        fmt::format("{0}xpu  train new_1  \n{0}pass\n{0}xpu  train new_2\n{0}    pass\n{0}timeout\n", stamp);
    EXPECT_EQ(read_back(log, "timm_bfloat16.log").lines(),
              "\ntimm new_1 bfloat16 training xpu pass\ntimm new_2 bfloat16 training xpu timeout\n")
        << stamp;
  }
}

TEST(Import, ListsOfCommands) {
  EXPECT_EQ(read_back(R"(Several models got fail_to_run
python benchmarks\dynamo\timm_models.py --accuracy -d xpu -n10 --inference --amp --amp-dtype bfloat16 --only net_a
:: on the laptop
python benchmarks/dynamo/huggingface.py --accuracy --device=cpu --amp \
    --training--only NetB --flag-of-another-year > out.log
bash inductor_xpu_test.sh torchbench float16 training accuracy cuda 0 static 1 0 net_c
python timm_models.py --performance --inference --only net_d
[one]
python benchmarks\dynamo\timm_models.py --accuracy -d xpu --inference --amp --amp-dtype bfloat16 --only net_a
Could you try this one again?
[two]
python torchbench.py --accuracy -d cuda --training --float16 --only net_c
pass
)")
                .lines(),
            R"(
timm net_a amp_bf16 inference xpu fail_to_run
huggingface NetB amp_bf16 training cpu fail_to_run
torchbench net_c float16 training cuda fail_to_run>pass
)");
}

TEST(Import, WhatAReplyDoesToEarlierFailures) {
  const std::string report =
      "timm failures in bfloat16 training:\n- net_a\n- net_b\nfloat16 training:\n- net_a\n[one]\n";
  const std::vector<std::pair<std::string, std::string>> replies{
      {"Only the following still fail\nbfloat16 training: net_b", "pfp"},
      {"In bfloat16, only these remain:\nnet_b fail_accuracy", "pff"},
      {"All pass now except the following:\nfloat16 training: net_a", "ppf"},
      {"Only net_b still fails.", "fff"},
      {"net_b fail_accuracy\nThe rest are fixed.", "pfp"},
      {"The following still fail:\nbfloat16 training: net_b", "fff"},
      {"Fixed:\nnet_a\nStill failing:\nnet_b", "pfp"},
      {"net_a passes in float16 now.", "fff"},
      {"net_a is not fixed. Is net_b fixed?", "fff"},
      {"These passed before but now fail:\nnet_b fail_accuracy", "fff"},
      {"All of them are fixed.", "ppp"},
      {"Passed with the latest driver.", "fff"},
      {"Passed in float32.", "fff"},
      {"Not all are fixed.", "fff"},
      {"All will be fixed by the next driver.", "fff"},
      {"There are two failures fixed by the latest float16 run.", "fff"},
      {"Only the following still fail:\n(screenshot)", "fff"},
      {"Only the following still fail:\nReal failed models: 2 [['net_b', 'fail_accuracy']]", "fff"},
  };
  for (const auto& [reply, expected] : replies) {
    std::string initials;
    for (const CaseResult& each : read_back(report + reply).cases) initials += each.status.front();
    EXPECT_EQ(initials, expected) << reply;
  }
}

TEST(Import, KeepsVersionsButNoSecrets) {
  const ReadBack read = read_back(
      "net_a fail_accuracy https://me:secret@example.org/1\nPyTorch version: "
      "2.9.0a0+git123\nTRITON_COMMIT_ID: abcdef012\n"
      "HF_TOKEN: abcdef0123456789\n");
  EXPECT_THAT(read.thread.environment, testing::ElementsAre(testing::Pair("torch", "2.9.0a0+git123"),
                                                            testing::Pair("triton_commit", "abcdef012")));
  EXPECT_THAT(read.cases.at(0).notes, testing::ElementsAre("imported from r.txt:1"));
}

TEST(Import, ReadsBackAnySummaryThatAssayPrints) {
  std::mt19937 random(3);
  constexpr std::array kStatuses{"fail_accuracy", "fail_to_run", "timeout", "OOM",
                                 "not_run",       "infra_error", "skipped"};
  for (int trial = 0; trial < 20; ++trial) {
    std::map<CaseKey, std::string> written;
    for (int i = 0; i < 12; ++i) {
      written[{random() % 2 == 0 ? "timm" : "huggingface", fmt::format("org/net_{}.v2", random() % 9),
               random() % 2 == 0 ? "amp_fp16" : "bfloat16", "training", "unknown"}] =
          kStatuses.at(random() % kStatuses.size());
    }
    std::vector<CaseResult> cases;
    cases.reserve(written.size());
    for (const auto& [key, status] : written) cases.push_back({.key = key, .status = status});
    std::map<CaseKey, std::string> read;
    for (const CaseResult& each : read_back(upstream_summary(sort_cases(cases, {}))).cases)
      read[each.key] = each.status;
    ASSERT_EQ(read, written);
  }
}

}  // namespace
}  // namespace assay::import
