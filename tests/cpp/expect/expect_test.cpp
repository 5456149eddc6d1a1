#include <gmock/gmock.h>

#include <random>

#include "app/expect/summary.h"
#include "app/expect/update.h"
#include "app/platform/temporary_folder.h"
#include "formats/refusal.h"
#include "reports/samples.h"

namespace assay {
namespace {

CaseResult nightly_case(const std::string& model, const std::string& status,
                        const std::string& dtype = "bfloat16") {
  return {.key = {"timm", model, dtype, "training", "xpu"}, .status = status};
}

Expectations expectations_in(const std::string& text,
                             const std::string& name = "inductor_timm_models_training.csv") {
  return parse_expectations(decode_text(name, text));
}

std::string standings_of(const Gate& gate) {
  std::string text;
  for (const SortedCase& each : gate.cases) text += each.key.model + ":" + name_of(each.standing) + " ";
  return text;
}

constexpr const char* kBaselineGrid =
    "name,float32,bfloat16\nok,pass,pass\n# https://example.org/7\nknown,pass,fail_accuracy\n"
    "broke,pass,pass\nhealed,pass,fail_to_run\nlost,pass,pass\nbroke,pass,fail_accuracy\n";

std::vector<CaseResult> nightly_cases() {
  return {nightly_case("ok", "pass_due_to_skip"), nightly_case("known", "fail_accuracy"),
          nightly_case("broke", "fail_accuracy"), nightly_case("healed", "pass"),
          nightly_case("fresh", "pass"),          nightly_case("slow", "timeout")};
}

TEST(Gate, SortsEachCaseAndPrintsUpstreamsBlock) {
  const Gate gate = sort_cases(nightly_cases(), expectations_in(kBaselineGrid), Roster::kExpected);
  EXPECT_FALSE(gate.passes());
  EXPECT_EQ(gate.cases[1].issue, "https://example.org/7");
  EXPECT_EQ(gate.cases[2].issue, "");
  EXPECT_EQ(upstream_summary(gate),
            R"(============ Summary for timm_models bfloat16 training accuracy ============
Total models: 7
Passed models: 1
Real failed models: 1 , [['broke', 'fail_accuracy']]
Expected failed models: 1 , [['known', 'fail_accuracy']]
Warning timeout models: 1 , [['slow', 'timeout']]
New models: 1 , [['fresh', 'pass']]
Failed to passed models: 1 , [['healed', 'pass']]
Skipped check models: 0 , []
Not run/in models: 1 , [['lost', 'N/A']]
Pass rate: 14.29%
)");
}

TEST(Gate, MissingMeansUnplannedOnlyForAnImport) {
  const auto expectations =
      expectations_in("name,accuracy,graph_breaks\n\n\n\nok,pass,0\n\n\n\nother,pass,3\n");
  EXPECT_TRUE(sort_cases({nightly_case("ok", "pass")}, expectations).passes());
  EXPECT_FALSE(sort_cases({nightly_case("ok", "pass")}, expectations, Roster::kExpected).passes());
}

TEST(Gate, AnUnstatedDtypeMatchesUnlessItMatters) {
  const std::vector cases{nightly_case("known", "fail_accuracy", "unknown")};
  EXPECT_TRUE(sort_cases(cases, expectations_in("name,bfloat16\nknown,fail_accuracy\n")).passes());
  expect_refusal([&] { sort_cases(cases, expectations_in(kBaselineGrid)); }, "import it with --dtype");

  CaseResult from_file = nightly_case("known", "fail_accuracy", kDtypeAsBuilt);
  from_file.built_dtype = "bfloat16";
  EXPECT_TRUE(sort_cases({from_file}, expectations_in(kBaselineGrid)).passes());
}

TEST(Gate, NothingExcusesACrashOrAnotherFailure) {
  const auto expectations =
      expectations_in("name,accuracy\na,fail_accuracy\nb,infra_error\nc,eager_1st_run_OOM\n");
  for (const char* status : {"infra_error", "inconclusive", "not_run", "timeout", "fail_to_run"}) {
    EXPECT_FALSE(sort_cases({nightly_case("a", status)}, expectations).passes()) << status;
  }
  EXPECT_FALSE(sort_cases({nightly_case("b", "infra_error")}, expectations).passes());
  EXPECT_TRUE(sort_cases({nightly_case("c", "OOM")}, expectations).passes());
}

TEST(Gate, ReadsKnownIssuesAsATableOrAsItsCache) {
  const std::vector cases{nightly_case("a", "fail_accuracy"), nightly_case("a", "fail_accuracy", "float32")};
  for (
      const char* text :
      {"Known failures\n\n| Suite | Dtype | Mode | Model | Expected Result | Issue ID "
       "|\n|---|---|---|---|---|---|\n"
       "| timm_models | bfloat16, float16 | all | `a` | fail_accuracy | #12 |\n\nPlease keep this sorted.\n",
       R"([{"issue_number": 3, "table_rows": [["timm_models", "bfloat16", "training", "a", "fail_accuracy", "#12"]]}])"}) {
    const Gate gate = sort_cases(cases, expectations_in(text, "issues"), Roster::kExpected);
    EXPECT_EQ(standings_of(gate), "a:expected_failure a:real_failure ");
    EXPECT_EQ(gate.cases[0].issue, "#12");
  }
}

TEST(Gate, OneCauseCoversManyModelsButNoSecondFault) {
  std::vector cases{nightly_case("a", "fail_accuracy"), nightly_case("b", "fail_accuracy"),
                    nightly_case("c", "fail_accuracy"), nightly_case("imported", "fail_accuracy")};
  for (int i = 0; i < 3; ++i) cases[i].findings.push_back({.ops = {"aten.native_batch_norm"}});
  cases[1].findings.push_back({.side = Side::kCompiled, .stage = Stage::kKernel, .ops = {"aten.mean"}});
  cases[2].findings.push_back({.grade = Grade::kImprecise, .ops = {"aten.sum"}});
  const std::vector<Cause> causes = samples::causes_of(cases);
  const auto standings_when_expecting = [&](const std::string& cause) {
    return standings_of(sort_cases(cases,
                                   expectations_in("cause,issue\n" + cause + ",https://example.org/1\n"),
                                   Roster::kPlanned, causes));
  };
  for (const std::string& cause :
       {cases[0].findings[0].cause, causes[0].title, std::string("aten.native_batch_norm"),
        std::string("eager\u00a0native_batch_norm")}) {
    EXPECT_EQ(standings_when_expecting(cause),
              "a:expected_failure b:real_failure c:expected_failure imported:real_failure ")
        << cause;
  }
  EXPECT_THAT(standings_when_expecting("compiled native_batch_norm"),
              testing::Not(testing::HasSubstr("expected")));
}

TEST(Expectations, FencesTotalsAndMarkupAreNotRows) {
  const auto expectations =
      expectations_in("```csv\nName;Accuracy;n\n<b>a</b>;Fail_Accuracy;1\nTotal;;1\n```\n");
  ASSERT_EQ(expectations.size(), 1U);
  EXPECT_EQ(expectations[0].key.model + " " + expectations[0].status, "a fail_accuracy");
}

TEST(Expectations, BadFilesAreRefusedWithTheirLine) {
  expect_refusal([] { expectations_in("name,float32,bfloat16\na,pass,pass\nb,pass", "e.csv"); },
                 "e.csv:3: the row has 2 of");
  expect_refusal([] { expectations_in("name,accuracy\na,fail_acc", "e.csv"); },
                 "e.csv:2: 'fail_acc' is not a status");
  expect_refusal([] { expectations_in("name,dtype,accuracy\na,bf61,pass", "e.csv"); },
                 "e.csv:2: 'bf61' is not a dtype");
  expect_refusal([] { expectations_in("a,pass\n", "e.csv"); }, "e.csv:1: no table");
  expect_refusal([] { expectations_in("[{\n\"table_rows\": [[", "e.json"); }, "e.json:2: truncated");
}

TEST(Expectations, AFolderGivesOneBackendsAndOneDriversFiles) {
  const platform::TemporaryFolder folder;
  replace_file(folder.path() / "rolling/inductor_timm_training.csv", "name,accuracy\na,fail_accuracy\n");
  replace_file(folder.path() / "rolling/aot_eager_timm_training.csv", "name,accuracy\na,timeout\n");
  replace_file(folder.path() / "lts/inductor_timm_training.csv", "name,accuracy\na,pass\n");
  replace_file(folder.path() / "README.md", "How to update these files.\n");
  EXPECT_EQ(read_expectations(folder.path()).at(0).status, "fail_accuracy");
  EXPECT_EQ(read_expectations(folder.path(), "aot_eager").at(0).status, "timeout");
  expect_refusal([&] { read_expectations(folder.path(), "other"); }, "name one file or a narrower folder");
}

class UpdateExpectations : public testing::Test {
 protected:
  std::string updated(const std::string& text, const std::vector<CaseResult>& cases) {
    replace_file(path_, text);
    update_expectations(path_, cases, {}, "inductor");
    return read_text_file(path_).text;
  }
  platform::TemporaryFolder folder_;
  std::filesystem::path path_ = folder_.path() / "inductor_timm_models_training.csv";
};

TEST_F(UpdateExpectations, ChangesOnlyTheCellsThatDiffer) {
  auto cases = nightly_cases();
  cases.push_back(nightly_case("lost", "infra_error"));
  cases.push_back(nightly_case("fresh", "OOM", "float32"));
  EXPECT_EQ(updated(kBaselineGrid, cases),
            "name,float32,bfloat16\nok,pass,pass\n# "
            "https://example.org/7\nknown,pass,fail_accuracy\nbroke,pass,fail_accuracy\n"
            "healed,pass,pass\nlost,pass,pass\nbroke,pass,fail_accuracy\nfresh,OOM,pass\nslow,,timeout\n");
}

TEST_F(UpdateExpectations, KeepsSpacingQuotesAndLineEnds) {
  EXPECT_EQ(updated("name;accuracy;n\r\n\r\n\"a\";\"pass\";4\r\n# end\r\n",
                    {nightly_case("a", "OOM"), nightly_case("b", "pass")}),
            "name;accuracy;n\n\n\"a\";\"OOM\";4\n\nb;pass;\n# end\n");
  EXPECT_TRUE(read_text_file(path_).had_crlf);
}

TEST_F(UpdateExpectations, RefusesToGiveOneCellTwoStatuses) {
  expect_refusal(
      [&] {
        updated("name,accuracy\na,pass\n", {nightly_case("a", "OOM"), nightly_case("a", "pass", "float32")});
      },
      "shares its cell");
  EXPECT_EQ(read_text_file(path_).text, "name,accuracy\na,pass\n");
}

TEST_F(UpdateExpectations, AnyRunMeetsTheFileThatItUpdated) {
  std::mt19937 random(2);
  constexpr std::array kStatuses{"pass", "fail_accuracy", "fail_to_run", "timeout"};
  std::string text = kBaselineGrid;
  for (int night = 0; night < 30; ++night) {
    std::vector<CaseResult> cases;
    for (const char* model : {"ok", "known", "broke", "x", "y"}) {
      for (const char* dtype : {"float32", "bfloat16"}) {
        if (random() % 3 > 0) cases.push_back(nightly_case(model, kStatuses.at(random() % 4), dtype));
      }
    }
    text = updated(text, cases);
    const Gate gate = sort_cases(cases, expectations_in(text));
    ASSERT_EQ(gate.count(Standing::kPassed) + gate.count(Standing::kExpectedFailure), cases.size()) << text;
    ASSERT_THAT(text, testing::HasSubstr("\n# https://example.org/7\nknown,"));
  }
}

TEST(ExpectationRows, ThatCouldOnlyMisleadAreRefused) {
  expect_refusal([] { expectations_in("cause,issue\nC18,https://example.org/1\n"); }, "whole id");
  expect_refusal([] { expectations_in("name,accuracy,note\na,pass,\"one\ntwo\"\n"); },
                 ":2: a quoted cell does not end");
}

}  // namespace
}  // namespace assay
