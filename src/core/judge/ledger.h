// Every obligation of one case, and how it ended. The status comes from this alone.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "core/judge/blame.h"
#include "core/results/case_result.h"

namespace assay::judge {

class Ledger {
 public:
  explicit Ledger(const std::vector<std::string>& checks);

  // Obligations that ended sound, imprecise or wrong.
  void add_judged(const std::string& check, int count);
  void add_unchecked(Unchecked unchecked);
  // A result outside its envelope. The reference lasts as long as the ledger.
  Finding& add_occurrence(Occurrence occurrence);
  // Calls with one signature and outcome are counted together.
  void add_call(Call call);

  // Whether the check was asked for, and has so far judged all that it met.
  [[nodiscard]] bool is_complete(const std::string& check) const;
  [[nodiscard]] std::vector<Finding> wrong_so_far(Side side) const;

  // Fills in the coverage, findings, unchecked obligations, calls and, unless the case has crashed, the
  // status.
  [[nodiscard]] CaseResult conclude(CaseResult result) const;

 private:
  using Signature =
      std::tuple<std::string, std::vector<std::string>, bool, std::vector<TensorFacts>, Outcome>;

  std::map<std::string, Coverage> coverage_;
  std::vector<Unchecked> unchecked_;
  std::deque<Occurrence> occurrences_;
  std::vector<Call> calls_;
  std::map<Signature, std::size_t> call_positions_;
  std::map<std::string, int> calls_by_check_;
};

}  // namespace assay::judge
