// Confirm before blame: rounds of lanes for results that failed the screen, until each is cleared or graded.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/judge/error_model.h"
#include "core/judge/gates.h"
#include "core/results/case_result.h"

namespace assay::judge {

// What is judged.
enum class Scope {
  kLibraryOp,
  kGeneratedKernel,  // accumulates in float32 by design, so no weaker arithmetic excuses it
  kComposite,        // built from sound ops that each round, so only a gross error is its own
  kRewrite,
  kProgram,
  kBackstop,  // a whole program whose every step was judged by the local checks
};

struct Criteria {
  Scope scope = Scope::kLibraryOp;
  OpModel model;
  bool narrow = false;  // some value in the computation has fewer than 32 bits
  Hardware hardware;
  std::uint64_t seed = 0;
  bool was_imprecise = false;  // a weaker arithmetic has already explained another call of this op
};

struct Verdict {
  Outcome outcome = Outcome::kSound;
  double score = 0;  // against the standard arithmetic
  std::string gate;
  std::string reason;
  bool judged = true;  // false when rounding leaves every element undetermined
  Gates gates;         // that it was held to
};

// Reads the gates once. With no spread this is the first look at a result: what passes it would pass a trial.
Verdict screen(const Criteria& criteria, const numeric::Sums& sums);

Verdict shape_verdict(const Shape& observed, const Shape& expected);
Verdict dtype_verdict(std::string_view observed, std::string_view expected);
// For a result that only one side has.
Verdict presence_verdict(bool observed);
// For a kernel that touches element `index` of an argument whose elements are 0 to `length` - 1.
Verdict bounds_verdict(std::string_view argument, bool writes, std::int64_t index, std::int64_t length);
// For a kernel that changed an argument where its source stores nothing.
Verdict stray_write_verdict(std::string_view argument);
// For a wrong result that is sound beside the op's formula with each of its steps rounded.
Verdict in_rounded_steps(Verdict verdict);

// Whether a result is so far out that lanes may clear it only if the reference gives one value every time.
bool needs_steady_reference(const Verdict& screened);
// For such a result, when the reference does not.
Verdict with_unsteady_reference(Verdict screened);

// Stands for a real execution whose ops were judged sound, when its errors widen a spread.
Lane observed_lane();

// The caller runs each lane of `next_round()`, widens the spread of every open result with it and reports the
// lane's own sums; then it scores each open result against its spread. It stops at an empty round.
class Trial {
 public:
  Trial(const Criteria& criteria, int results);

  std::vector<Lane> next_round();
  bool is_open(int result) const { return suspects_.at(result).open; }
  void add_lane(int result, const Lane& lane, const numeric::Sums& sums);
  void add_result(int result, const numeric::Sums& sums);
  const Verdict& verdict(int result) const { return suspects_.at(result).verdict; }

 private:
  struct Round {
    Arithmetic arithmetic;
    int lanes;
  };
  struct Suspect {
    bool open = true;
    Verdict verdict;
    numeric::Sums standard;  // as last scored against the standard arithmetic
    numeric::Sums last_lane;
    double lane_bias = 0;
    double weaker_lane_bias = 0;
  };

  Lane lane_at(int index, Arithmetic arithmetic) const;
  bool in_weaker_round() const;

  Criteria criteria_;
  std::vector<Round> rounds_;
  std::vector<Suspect> suspects_;
  int round_ = -1;
  int lanes_run_ = 0;
};

}  // namespace assay::judge
