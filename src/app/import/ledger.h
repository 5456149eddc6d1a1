// The imported cases. Later text wins, and each case remembers what it was before.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "app/import/claim.h"
#include "core/results/case_result.h"

namespace assay::import {

class Ledger {
 public:
  // Adds a remark to the thread for each thing that it had to infer.
  void apply(Thread& thread);

  // In the order first named. What no text stated is kUnknown.
  std::vector<CaseResult> results() &&;

 private:
  struct Entry {
    CaseResult result;
    // Of the last claim about it.
    int thread = 0;
    int message = 0;
    std::string place;
    int first_message = 0;  // of that thread
  };

  void apply_message(Thread& thread, std::span<const Claim> message);
  void record(const Thread& thread, const Claim& claim);
  void revise(Entry& entry, const Thread& thread, const Claim& claim, const std::string& status) const;
  void sweep(Thread& thread, std::span<const Claim> message, const Claim& statement);
  void remark_on_unlisted(Thread& thread);
  // The cases that a claim is about.
  [[nodiscard]] std::vector<std::size_t> find(const Claim& claim) const;

  std::vector<Entry> entries_;
  std::unordered_map<std::string, std::vector<std::size_t>> by_model_;  // in lower case
  int thread_ = 0;
};

}  // namespace assay::import
