#include "app/triage/causes.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "core/user_error.h"
#include "reports/samples.h"

namespace assay {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using OpList = std::vector<std::string>;

// A case with one wrong kernel, whose ops are in the order that the case suspects them.
CaseResult wrong_kernel(const std::string& model, const OpList& suspects,
                        const std::vector<OpList>& sound = {}) {
  CaseResult result = samples::passing(model);
  result.status = status::kFailAccuracy;
  result.findings = {{.side = Side::kCompiled, .stage = Stage::kKernel, .ops = suspects, .score = 9}};
  result.calls = {{.check = "kernels", .ops = suspects, .outcome = Outcome::kWrong}};
  for (const OpList& ops : sound) {
    result.calls.push_back(
        {.check = "kernels", .ops = ops, .inputs = {samples::tensor("float32", {std::ssize(result.calls)})}});
  }
  return result;
}

CaseResult ended_with(const std::string& model, const std::string& status, const std::string& error = "") {
  CaseResult result = samples::passing(model);
  result.status = status;
  result.error = error;
  return result;
}

OpList blamed_ops(std::vector<CaseResult> results) {
  OpList ops;
  for (const Cause& cause : samples::causes_of(results)) ops.push_back(cause.op);
  std::ranges::sort(ops);
  return ops;
}

TEST(Causes, OneFaultInManyModelsIsOneCause) {
  std::vector<CaseResult> results;
  for (const std::int64_t image : {224, 256, 160, 192}) {
    for (const char* dtype : {"float32", "bfloat16", "float16"}) {
      results.push_back(samples::convnet("net" + std::to_string(image), dtype, image, image / 8));
    }
  }
  const auto causes = samples::causes_of(results);
  ASSERT_EQ(causes.size(), 1);
  EXPECT_EQ(causes[0].title,
            "eager native_batch_norm is wrong in bfloat16 when H*W is not a multiple of 4: 2 of 12 cases");
  EXPECT_THAT(causes[0].cases, ElementsAre(1, 7));
  EXPECT_EQ(results[7].findings[0].cause, causes[0].id);
}

TEST(Causes, AnIdDependsOnNothingElseInTheRun) {
  std::vector alone{samples::convnet("a", "bfloat16", 224, 16)};
  std::vector crowded{wrong_kernel("b", {"aten.mean"}), wrong_kernel("c", {"aten.mean"}),
                      ended_with("d", "timeout"), samples::convnet("e", "bfloat16", 160, 8)};
  samples::causes_of(alone);
  EXPECT_EQ(samples::causes_of(crowded).size(), 3);
  EXPECT_EQ(crowded[3].findings[0].cause, alone[0].findings[0].cause);
  // Users keep ids in their expectation files, so this one must hold in every release.
  EXPECT_EQ(alone[0].findings[0].cause, "C187664");
}

TEST(Causes, DifferentlyFusedKernelsAgreeOnTheOpThatIsNeverSound) {
  const std::vector<OpList> sound{{"add"}, {"add", "relu"}, {"mul", "relu"}};
  std::vector results{wrong_kernel("a", {"mean", "add"}, sound),
                      wrong_kernel("b", {"relu", "add", "mean"}, sound),
                      wrong_kernel("c", {"hardtanh", "mean"}, sound)};
  EXPECT_THAT(blamed_ops(results), ElementsAre("mean"));
  samples::causes_of(results);
  EXPECT_THAT(results[1].findings[0].ops, ElementsAre("mean", "relu", "add"));
  EXPECT_THAT(
      blamed_ops({wrong_kernel("a", {"add", "mean"}, sound), wrong_kernel("b", {"mul", "mean"}, sound)}),
      ElementsAre("mean"));
}

TEST(Causes, OneCaseThatBlamesACommonOpDoesNotOverruleAnother) {
  const std::vector<OpList> sound{{"tanh"}};
  EXPECT_THAT(
      blamed_ops({wrong_kernel("a", {"tanh", "div"}, sound), wrong_kernel("b", {"erf", "tanh"}, sound)}),
      testing::UnorderedElementsAre("erf", "tanh"));
}

TEST(Causes, TwoFaultsStayTwoThoughTheirKernelsShareOps) {
  const std::vector<OpList> sound{{"add"}, {"add", "mul"}};
  EXPECT_THAT(
      blamed_ops({wrong_kernel("a", {"mean", "add"}, sound), wrong_kernel("b", {"erf", "add"}, sound)}),
      ElementsAre("erf", "mean"));
  EXPECT_THAT(blamed_ops({wrong_kernel("a", {"mean", "add"}), wrong_kernel("b", {"erf", "add"})}),
              ElementsAre("erf", "mean"));
  EXPECT_THAT(blamed_ops({wrong_kernel("a", {"mean"}), wrong_kernel("b", {"relu"}),
                          wrong_kernel("c", {"relu", "mean"})}),
              ElementsAre("mean", "relu"));

  // add is seldom wrong, so it does not explain a mean that is wrong in every model.
  std::vector results{wrong_kernel("rare", {"add"}, sound)};
  for (const char* model : {"a", "b", "c", "d", "e"})
    results.push_back(wrong_kernel(model, {"mean", "add"}, sound));
  EXPECT_THAT(blamed_ops(results), ElementsAre("add", "mean"));
}

TEST(Causes, CrashesAreGroupedByWhatTheirErrorsShare) {
  const char* crash = status::kFailToRun;
  std::vector results{
      ended_with(
          "convnet", crash,
          "InductorError: backend raised:\nno buf12 for convnet [8, 3] at 0x7f3a in /tmp/x1/cab.py\ntrace"),
      ended_with("vit", crash,
                 "InductorError: backend raised:\nno buf7 for vit [4, 197, 768] at 0xbeef in C:\\t\\zz.py"),
      ended_with("other", crash, "InductorError: backend raised:\nKeyError: 'size'"),
      ended_with("a", "OOM", "Tried to allocate 20.00 MiB"),
      ended_with("b", "OOM", "Tried to allocate 1.5 GiB")};
  const auto causes = samples::causes_of(results);
  ASSERT_EQ(causes.size(), 3);
  for (const Cause& cause : causes) EXPECT_EQ(cause.grade, CauseGrade::kError);
  EXPECT_THAT(causes[2].title, HasSubstr("KeyError: 'size'"));
}

TEST(Causes, ImportedFailuresAreGroupedByStatus) {
  std::vector results{ended_with("a", "fail_accuracy"), samples::passing("a", "float16"),
                      ended_with("b", "pass_due_to_skip"), ended_with("c", "not_run"),
                      ended_with("d", "skipped")};
  const auto causes = samples::causes_of(results);
  ASSERT_EQ(causes.size(), 1);
  EXPECT_EQ(causes[0].grade, CauseGrade::kUnlocated);
  EXPECT_EQ(causes[0].title, "fail_accuracy (not traced to an op) in float32: 1 of 5 cases");
}

TEST(Causes, AreNamedByAnyUnambiguousPrefix) {
  const std::vector<Cause> causes{{.id = "C123456"}, {.id = "C129999"}};
  EXPECT_EQ(&cause_named(causes, "c129"), &causes[1]);
  EXPECT_THAT([&] { cause_named(causes, "C12"); }, ThrowsMessage<UserError>(HasSubstr("C123456 or C129999")));
  EXPECT_THAT([&] { cause_named(causes, "C7"); }, ThrowsMessage<UserError>(HasSubstr("no cause 'C7'")));
}

}  // namespace
}  // namespace assay
