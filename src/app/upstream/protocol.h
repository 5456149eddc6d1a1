// Upstream's protocol as Assay's cases: which models, and with what settings.
#pragma once

#include <string>
#include <vector>

#include "app/formats/suite_config.h"
#include "app/upstream/flags.h"
#include "core/results/case_result.h"

namespace assay::upstream {

struct Trial {
  CaseRequest request;
  // As upstream would name it. The request's dtype differs where the configuration forces another, and a
  // model from a file goes by its class.
  CaseKey shown;
  bool too_large = false;  // the configuration says not to check it
};

struct Protocol {
  std::string suite;
  Flags flags;
  SuiteConfig config;

  // Throws UserError for flags that contradict each other. Returns a note for each that has no effect.
  [[nodiscard]] std::vector<std::string> check_flags() const;
  // What all cases share.
  [[nodiscard]] Settings settings() const;
  // `names` is the whole suite, in any order.
  [[nodiscard]] std::vector<Trial> trials(std::vector<std::string> names,
                                          const std::vector<std::string>& devices) const;
  // What to print and write for a finished trial.
  [[nodiscard]] std::string status_of(const Trial& trial, const CaseResult& result) const;
  [[nodiscard]] std::string default_output_name() const;
};

// Sorted names are cut into blocks of floor(N / total), and the last block takes the remainder.
std::vector<std::string> partition(std::vector<std::string> names, int total, int id);

}  // namespace assay::upstream
