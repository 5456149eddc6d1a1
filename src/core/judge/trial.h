// Confirm before blame: rounds of lanes for results that failed the screen, until each is cleared or graded.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/judge/error_model.h"
#include "core/judge/gates.h"
#include "core/results/case_result.h"

namespace assay::judge {

// What is on trial.
enum class Scope {
  kLibraryOp,
  kGeneratedKernel,  // accumulates in float32 by design, so no weaker arithmetic excuses it
  kComposite,        // built from sound ops that each round, so only a gross error is its own
  kRewrite,
  kProgram,
  kBackstop,  // a whole program whose every step was judged by the local checks
};

struct Charge {
  Scope scope = Scope::kLibraryOp;
  OpModel model;
  bool narrow = false;  // some value in the computation has fewer than 32 bits
  Hardware hardware;
  std::uint64_t seed = 0;
  bool has_precedent = false;  // a weaker arithmetic has already explained another call of this op
};

struct Verdict {
  Outcome outcome = Outcome::kSound;
  double score = 0;  // against the standard arithmetic
  std::string gate;
  std::string reason;
  bool judged = true;  // false when rounding leaves every element undetermined
};

// Reads the gates once. With no spread this is the first look at a result: what passes it would pass a trial.
Verdict screen(const Charge& charge, const numeric::Sums& sums);

Verdict shape_verdict(const Shape& observed, const Shape& expected);
Verdict dtype_verdict();

// Stands for a real execution whose ops were judged sound, when its errors widen a spread.
Lane observed_lane();

// The caller runs each lane of `next_round()`, widens the spread of every open result with it and reports the
// lane's own sums; then it scores each open result against its spread. It stops at an empty round.
class Trial {
 public:
  Trial(const Charge& charge, int results);

  std::vector<Lane> next_round();
  bool is_open(int result) const { return defendants_.at(result).open; }
  void hear_lane(int result, const Lane& lane, const numeric::Sums& sums);
  void hear_result(int result, const numeric::Sums& sums);
  const Verdict& verdict(int result) const { return defendants_.at(result).verdict; }

 private:
  struct Round {
    Arithmetic arithmetic;
    int lanes;
  };
  struct Defendant {
    bool open = true;
    Verdict verdict;
    numeric::Sums standard;  // as last scored against the standard arithmetic
    double lane_bias = 0;
    double weaker_lane_bias = 0;
  };

  Lane lane_at(int index, Arithmetic arithmetic) const;
  bool in_weaker_round() const;

  Charge charge_;
  std::vector<Round> rounds_;
  std::vector<Defendant> defendants_;
  int round_ = -1;
  int lanes_run_ = 0;
};

}  // namespace assay::judge
