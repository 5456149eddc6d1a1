// Lines that list models with their statuses, other than the rows of a table with a header.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/formats/scenario.h"
#include "app/import/model_names.h"

namespace assay::import {

struct Listed {
  std::string model;
  std::string status;  // empty if the line gives it none
  std::string issue;
};

struct Listing {
  std::vector<Listed> models;
  Mentions scenario;      // what the line itself says
  int stated_count = -1;  // a summary line's own count
  bool damaged = false;   // part of it could not be read
};

// "Real failed models: 2 , [['a', 'fail_accuracy'], ['b', 'timeout']]", with or without its brackets,
// or the rest of such a list on a line of its own.
std::optional<Listing> read_summary_list(std::string_view line, const ModelNames& names);

// A line of nothing but names, statuses, scenario words, numbers and links, in any order:
// "a fail_accuracy", "fail_to_run: a (link), b", "xpu,a,8,pass,12,1", "bf16 training: a, b". A name that
// is not known must be a whole item, right before its status or in the list after one.
std::optional<Listing> read_plain_list(std::string_view line, const ModelNames& names);

// Each known model that has its own scenarios in brackets after it: "a (bf16_training/fp16_inference) and b
// (fp32)". A model comes once for each scenario, in a listing of its own.
std::vector<Listing> read_annotated_models(std::string_view line, const ModelNames& names);

// A status that is no ordinary word, such as fail_accuracy, if the line has one.
std::string technical_status_in(std::string_view line);

}  // namespace assay::import
