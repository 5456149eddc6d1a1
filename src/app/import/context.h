// What the headings and commands so far say about the results that follow them.
#pragma once

#include <string>
#include <vector>

#include "app/formats/scenario.h"
#include "app/import/claim.h"
#include "app/import/model_names.h"

namespace assay::import {

class Context {
 public:
  // `given` is what the user or the file's name says; the text overrides it.
  explicit Context(const CaseKey& given) : given_(given) {}

  void set_heading(const Mentions& scenario);
  void set_every_scenario();
  void set_command(const CaseKey& key);
  // A reply does not continue the last heading of the message before it.
  void start_reply();

  // The cases that a line of a list stands for: one for each dtype and mode in force.
  [[nodiscard]] std::vector<CaseKey> of_listed(const CaseKey& key, const Mentions& on_line) const;
  // A log is of one run, which the last command describes best.
  [[nodiscard]] CaseKey of_logged(const CaseKey& key) const;

  // Once the whole text is read: expands "every scenario", and fills what was missing from what came later.
  void complete(std::vector<Claim>& claims, const ModelNames& names) const;

 private:
  CaseKey given_;
  Mentions heading_;
  Mentions ever_named_;  // by any heading
  CaseKey command_;
  std::string first_device_;
};

}  // namespace assay::import
