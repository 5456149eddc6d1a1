#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "core/results/json.h"
#include "core/user_error.h"

namespace assay {

TEST(ResultJson, MissingFieldsTakeTheirDefaults) {
  const auto result = Json::parse(R"({"findings": [{"stage": "graph_pass"}]})").get<CaseResult>();
  EXPECT_EQ(result.status, status::kNotRun);
  EXPECT_EQ(result.findings.at(0).stage, Stage::kGraphPass);
  EXPECT_EQ(Json(result)["findings"][0]["grade"], "wrong");
}

TEST(ResultJson, AnUnknownGradeIsRefused) {
  EXPECT_THROW(Json::parse(R"({"grade": "fine"})").get<Finding>(), UserError);
}

}  // namespace assay
