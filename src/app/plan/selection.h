// From what the user selected to the cases of a run.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/results/case.h"

namespace assay::plan {

// As typed.
struct Selection {
  std::vector<std::string> models;
  std::vector<std::string> suites;
  std::vector<std::string> list_files;
  std::vector<std::string> include;  // -k
  std::vector<std::string> exclude;  // -x
  std::vector<std::string> dtypes;
  std::vector<std::string> modes;
  std::string device;     // empty: the CPU
  std::string failed_in;  // a run; the rest then only narrows its failures
  std::string suite_config;
  std::int64_t programs = 0;  // of the fuzz suite; 0: the usual number
  double minutes = 0;         // for which it goes on to further programs

  [[nodiscard]] bool names_nothing() const {
    return models.empty() && suites.empty() && list_files.empty() && failed_in.empty();
  }
};

struct Plan {
  std::vector<CaseRequest> cases;
  std::map<CaseKey, std::string> skipped;  // those of the cases that will not run, and why
  // By model_label, those that did not just come with their suite: "FILE:LINE: " if a list named it.
  std::map<std::string, std::string> named_models;
  bool has_fuzz_suite = false;  // and not just programs by name
};

// Each name in the ops suite, with the ATen ops that it stands for, such as "add".
using OpNames = std::map<std::string, std::vector<std::string>>;

// Throws UserError for bad input, and when nothing is selected. `op_names` is slow, so it is called at most
// once, and only for the whole ops suite or an ATen name.
Plan make_plan(
    const Selection& selection, const Settings& settings,
    const std::function<OpNames()>& op_names = [] { return OpNames(); });

}  // namespace assay::plan
