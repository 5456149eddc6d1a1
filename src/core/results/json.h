// The result types as JSON. Missing fields take their defaults, so a field can be added without a migration.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "core/results/case_result.h"

namespace assay {

using Json = nlohmann::json;

// With invalid UTF-8 replaced. On one line, unless an indent is given.
std::string json_text(const Json& json, int indent = -1);

// The names that the JSON report uses.
std::string name_of(Grade grade);
std::string name_of(Side side);
std::string name_of(Stage stage);
std::string name_of(Outcome outcome);
std::string name_of(Reason reason);

#define ASSAY_DECLARE_JSON(Type)               \
  void to_json(Json& json, const Type& value); \
  void from_json(const Json& json, Type& value)

ASSAY_DECLARE_JSON(Grade);
ASSAY_DECLARE_JSON(Side);
ASSAY_DECLARE_JSON(Stage);
ASSAY_DECLARE_JSON(Outcome);
ASSAY_DECLARE_JSON(Reason);
ASSAY_DECLARE_JSON(CaseKey);
ASSAY_DECLARE_JSON(UpstreamRule);
ASSAY_DECLARE_JSON(Settings);
ASSAY_DECLARE_JSON(CaseRequest);
ASSAY_DECLARE_JSON(TensorFacts);
ASSAY_DECLARE_JSON(WrongElement);
ASSAY_DECLARE_JSON(ErrorMap);
ASSAY_DECLARE_JSON(Finding);
ASSAY_DECLARE_JSON(Coverage);
ASSAY_DECLARE_JSON(Sampled);
ASSAY_DECLARE_JSON(Unchecked);
ASSAY_DECLARE_JSON(Call);
ASSAY_DECLARE_JSON(CaseResult);

#undef ASSAY_DECLARE_JSON

}  // namespace assay
