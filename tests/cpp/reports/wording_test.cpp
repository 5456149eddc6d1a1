#include <gmock/gmock.h>

#include "app/report/escape.h"
#include "app/report/log_notes.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/explain/layout.h"
#include "reports/samples.h"

namespace assay {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Explain, AModelRunAsBuiltShowsItsRealDtype) {
  CaseResult result{.key = {"file", "net.py:small", kDtypeAsBuilt, "training", "cpu"}};
  EXPECT_EQ(case_label(result), "net.py:small as_built training cpu");
  result.built_dtype = "float16";
  EXPECT_EQ(case_label(result), "net.py:small float16 training cpu");
}

TEST(Explain, AFindingThatComesAndGoesIsCalledARace) {
  Finding finding{.side = Side::kCompiled,
                  .stage = Stage::kKernel,
                  .ops = {"aten.cat"},
                  .score = 4211.6,
                  .bad_runs = 2,
                  .runs = 5};
  EXPECT_EQ(headline(finding), "compiled cat is wrong, score 4,212");
  EXPECT_THAT(explain(finding), HasSubstr("in 2 of 5 repeats on the same inputs, so suspect a race"));
  finding.bad_runs = 5;
  EXPECT_THAT(explain(finding), Not(HasSubstr("race")));
}

TEST(Explain, DrawsTheErrorMapOnlyWhenItIsWhole) {
  Finding finding{.errors = {.rows = 2, .columns = 3, .cells = {0, 0, 100, 0, 0, 10}}};
  EXPECT_THAT(explain(finding), HasSubstr("  map      ..#\n           ..+\n"));
  finding.errors.columns = 4;
  EXPECT_THAT(explain(finding), Not(HasSubstr("map")));
}

TEST(Explain, DoesNotVouchForCompiledCodeThatWasNotJudged) {
  CaseResult result = samples::passing("a");
  result.upstream_status = status::kFailAccuracy;
  result.coverage = {{"ops", {9, 9}}};
  EXPECT_THAT(explain(result), HasSubstr("did not judge enough of it"));
  result.coverage["kernels"] = result.coverage["rewrites"] = {4, 4};
  EXPECT_THAT(explain(result), Not(HasSubstr("did not judge enough of it")));
}

TEST(Explain, NamesLayouts) {
  const auto layout = [](std::vector<std::int64_t> strides) {
    return memory_layout({"float32", {2, 3, 4, 5}, std::move(strides)});
  };
  EXPECT_EQ(layout({60, 20, 5, 1}), MemoryLayout::kContiguous);
  EXPECT_EQ(layout({60, 1, 15, 3}), MemoryLayout::kChannelsLast);
  EXPECT_EQ(layout({0, 20, 5, 1}), MemoryLayout::kBroadcast);
  EXPECT_EQ(layout({120, 20, 5, 1}), MemoryLayout::kStrided);
  EXPECT_EQ(layout({}), MemoryLayout::kUnknown);
}

TEST(Escape, TextStaysText) {
  EXPECT_EQ(printable("a\x1b[31mb\x07\r\xff \xc3\xa9\n"), "ab\xef\xbf\xbd \xc3\xa9\n");
  EXPECT_EQ(markdown_text("_a_b|<i>\n[x](y)"), R"(\_a_b\|&lt;i&gt; \[x\](y))");
  EXPECT_EQ(markdown_block("a\n````\nb"), "`````text\na\n````\nb\n`````\n");
  EXPECT_EQ(csv_cell(" =SUM(1,2)"), "\"' =SUM(1,2)\"");
  EXPECT_EQ(csv_cell("a-b"), "a-b");
}

TEST(LogNotes, FindsSpillsAndTheDebugTrace) {
  const LogNotes notes = notes_in_log(
      "loading \xff\r\n(I): Detected 64 spills\r\nno spillage here\n(I): Detected 64 spills\n"
      "W0101 debug.py:434] [0/0] net__0_inference_0 debug trace: /scratch/trace/net.0\n");
  EXPECT_THAT(notes.compiler, ElementsAre("(I): Detected 64 spills (2 times)"));
  EXPECT_THAT(notes.debug_traces, ElementsAre("/scratch/trace/net.0"));
}

}  // namespace
}  // namespace assay
