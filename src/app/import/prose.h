// What a title, heading or sentence of a bug report says about the results around it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/formats/scenario.h"
#include "app/import/claim.h"
#include "app/import/model_names.h"

namespace assay::import {

struct Prose {
  Mentions scenario;        // without the clauses about what passed
  bool is_heading = false;  // it introduces results, so its scenario replaces the one before
  bool every_scenario = false;
  std::string status;         // a technical one
  bool is_ambiguous = false;  // which model has which status, dtype or mode cannot be told
  bool says_failing = false;
  bool says_fixed = false;
  bool introduces_fixed = false;     // "the following failures are fixed"
  bool ends_fixed = false;           // "these still fail"
  std::optional<Claim::Kind> sweep;  // "only the following still fail", "all fixed"
  std::vector<std::string> models;   // known ones
  bool has_unknown_name = false;     // of a model, a machine or anything else
  bool is_unsure = false;            // a question, a negation or a wish: it states no result
};

Prose read_prose(std::string_view line, const ModelNames& names);

// "[someone]", "someone commented 3 weeks ago", or the top of a mail.
bool starts_message(std::string_view line);

}  // namespace assay::import
