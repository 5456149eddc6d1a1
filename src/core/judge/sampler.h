// Which calls of a running program are judged: each distinct call when it is first met, then ever more
// rarely.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/results/case_result.h"

namespace assay::judge {

// A signature is equal for calls that are alike. Between the Nth of them and the 2Nth, one is always judged.
class Sampler {
 public:
  explicit Sampler(bool every_call) : every_call_(every_call) {}

  // Counts a call of the op `what`, and says whether to judge it. With `in_step`, the answer depends only on
  // how many such calls came before, so that every rank gives the same one.
  bool is_due(std::int64_t signature, std::string_view what, bool in_step);

  // The rest are about the latest call with that signature, which must have been counted.

  // Which of them it is, from 1.
  [[nodiscard]] std::int64_t number(std::int64_t signature) const;
  // Takes the largest magnitude among its results. Says whether it was skipped, and is to be judged after
  // all because they have outgrown those that were. Then so are the next few calls, which read those results.
  bool has_outgrown(std::int64_t signature, double magnitude);
  // For a call that is judged although it was not due, or the other way round.
  void overrule(std::int64_t signature, bool is_judged);

  // By op.
  [[nodiscard]] const std::map<std::string, Sampled>& tally() const { return tally_; }

 private:
  struct Alike {
    Sampled* tally = nullptr;
    std::int64_t calls = 0;
    double next = 1;     // the number of the next call that is due
    double stagger = 2;  // that of the second one
    double judged_magnitude = 0;
    bool is_judged = false;  // the latest call
  };

  bool every_call_;
  int readers_due_ = 0;
  std::unordered_map<std::int64_t, Alike> alike_;
  std::map<std::string, Sampled> tally_;
};

// One sentence that says how much was judged; empty if nothing was called.
std::string sampling_note(const std::map<std::string, Sampled>& tally);

}  // namespace assay::judge
