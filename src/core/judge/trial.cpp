#include "core/judge/trial.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace assay::judge {
namespace {

// Loud lanes find the elements that sit near a jump, which ordinary noise would reach too rarely.
constexpr double kLoudAmplitude = 4;
// The largest of many draws is about two standard deviations.
constexpr double kDeviationsInLargest = 2;
// In a whole program, noise is amplified until it saturates, so lanes are neither loud nor scaled back.
constexpr double kProgramAmplitude = 1.5;
constexpr double kCompositeSlack = 32;
constexpr double kDenseWorstSlack = 3;
constexpr double kProgramWorstGate = 40;
constexpr double kBackstopRmsGate = 6;
constexpr double kBackstopWorstGate = 400;
// An RMS this far out, over this many elements and after this many lanes, needs no further lanes.
constexpr double kPlainRms = 60;
constexpr double kPlainElements = 64;
constexpr int kPlainLanes = 8;
// A short accumulator may lean this many times as far as its simulation does.
constexpr double kLeanMargin = 1.5;

bool is_local(Scope scope) { return scope <= Scope::kComposite; }

Gates gates_for(const Criteria& criteria) {
  switch (criteria.scope) {
    case Scope::kComposite:
      return {kRmsGate * kCompositeSlack, kWorstGate * kCompositeSlack};
    case Scope::kRewrite:
      return {kRmsGate, kProgramWorstGate};
    case Scope::kProgram:
      return {kRmsGate, kProgramWorstGate, criteria.narrow};
    case Scope::kBackstop:
      return {kBackstopRmsGate, kBackstopWorstGate};
    default:
      // An FFT's bound is on the norm of its errors, which one large frequency gathers in a few others.
      return {kRmsGate, kWorstGate * (criteria.model.mixes ? std::sqrt(criteria.model.terms) : 1),
              criteria.narrow};
  }
}

std::vector<Arithmetic> weaker_arithmetics(const Criteria& criteria) {
  using semantics::Factors;
  std::vector<Arithmetic> weaker;
  if (const Factors factors = criteria.model.factors; factors != Factors::kPlain) {
    // A compiler's templates for these products use the same instructions as a library does.
    if (!is_local(criteria.scope)) return weaker;
    if (factors == Factors::kScaledFloats) weaker.push_back(Arithmetic::kFastAccumulation);
    if (factors == Factors::kIntegerWeights && criteria.narrow) weaker.push_back(Arithmetic::kNarrowWeights);
    return weaker;
  }
  if (criteria.scope == Scope::kComposite && criteria.narrow) return {Arithmetic::kStorageIntermediates};
  const bool atomic = criteria.scope == Scope::kGeneratedKernel && criteria.model.scatters;
  if (criteria.scope != Scope::kLibraryOp && !atomic) return weaker;
  if (criteria.model.kind == OpKind::kResample) weaker.push_back(Arithmetic::kFloat32Coordinates);
  if (criteria.model.kind == OpKind::kConvolution && !criteria.narrow) {
    weaker.push_back(Arithmetic::kTransformConvolution);
  }
  if (criteria.narrow && criteria.model.kind > OpKind::kRanking)
    weaker.push_back(Arithmetic::kStorageIntermediates);
  return weaker;
}

// What is left of a lean, after the part that goes the way of a lane's own.
double lean_beyond(double lean, double of_lane) {
  return lean - std::clamp(lean, std::min(kLeanMargin * of_lane, 0.0), std::max(kLeanMargin * of_lane, 0.0));
}

std::string reason_for(const Reading& reading, const numeric::Sums& sums) {
  if (reading.gate == "mismatch") {
    return fmt::format("{:.0f} of {:.0f} elements hold an integer, NaN or infinity that no rounding explains",
                       sums.mismatches, sums.judged);
  }
  if (reading.gate == "bias") {
    const bool gain = std::abs(sums.gain) >= std::abs(sums.offset);
    const bool up = (gain ? sums.gain : sums.offset) > 0;
    return fmt::format("the errors lean one way: results are too {}",
                       gain ? (up ? "large in magnitude" : "small in magnitude") : (up ? "high" : "low"));
  }
  if (reading.gate == "worst") {
    return fmt::format("the worst error is {:.3g} times what rounding explains", sums.worst);
  }
  return fmt::format("the RMS error is {:.3g} times what rounding explains", rms_of(sums));
}

Verdict verdict_from(const numeric::Sums& sums, const Gates& gates) {
  const Reading reading = read_gates(sums, gates);
  if (!reading.outside()) return {.score = reading.score, .judged = sums.judged > 0 || sums.skipped == 0};
  return {Outcome::kWrong, reading.score, std::string(reading.gate), reason_for(reading, sums), true, gates};
}

}  // namespace

Verdict screen(const Criteria& criteria, const numeric::Sums& sums) {
  return verdict_from(sums, gates_for(criteria));
}

Verdict shape_verdict(const Shape& observed, const Shape& expected) {
  return {Outcome::kWrong, kMaxScore, "shape",
          fmt::format("the result has shape {} where {} is expected", observed, expected)};
}

Verdict dtype_verdict(std::string_view observed, std::string_view expected) {
  return {Outcome::kWrong, kMaxScore, "shape",
          fmt::format("the result has dtype {} where {} is expected", observed, expected)};
}

Verdict presence_verdict(bool observed) {
  return {Outcome::kWrong, kMaxScore, "shape",
          observed ? "the program as written does not make or change this result" : "the result is missing"};
}

Verdict bounds_verdict(std::string_view argument, bool writes, std::int64_t index, std::int64_t length) {
  const std::int64_t distance = index < 0 ? -index : index - length + 1;
  return {Outcome::kWrong, kMaxScore, "bounds",
          fmt::format("the kernel {} up to {} element{} {} of `{}`, which spans {}",
                      writes ? "writes" : "reads", distance, distance == 1 ? "" : "s",
                      index < 0 ? "before the start" : "past the end", argument, length)};
}

Verdict stray_write_verdict(std::string_view argument) {
  return {Outcome::kWrong, kMaxScore, "bounds",
          fmt::format("the kernel changed `{}` where its source stores nothing", argument)};
}

Verdict in_rounded_steps(Verdict verdict) {
  verdict.outcome = Outcome::kImprecise;
  verdict.reason = "explained by each step of its formula being rounded to the storage dtype";
  return verdict;
}

bool needs_steady_reference(const Verdict& screened) { return screened.score > kPlainRms; }

Verdict with_unsteady_reference(Verdict screened) {
  screened.reason = "the op gives another result each time, in float64 too";
  return screened;
}

Lane observed_lane() { return {.rounded = true, .weight = 1}; }

Trial::Trial(const Criteria& criteria, int results) : criteria_(criteria), suspects_(results) {
  const Arithmetic standard =
      criteria.scope == Scope::kRewrite ? Arithmetic::kFloat32 : Arithmetic::kStandard;
  rounds_ = {{standard, 2}};
  // Both grades short of `wrong` pass, so after one imprecise call few lanes are spent on telling them apart.
  if (!criteria.was_imprecise) rounds_.insert(rounds_.end(), {{standard, 6}, {standard, 24}});
  for (const Arithmetic weaker : weaker_arithmetics(criteria)) {
    rounds_.insert(rounds_.end(), {{weaker, 4}, {weaker, 28}});
  }
}

bool Trial::in_weaker_round() const { return rounds_.at(round_).arithmetic > Arithmetic::kFloat32; }

Lane Trial::lane_at(int index, Arithmetic arithmetic) const {
  Lane lane{.arithmetic = arithmetic, .hardware = criteria_.hardware};
  // Random noise never reproduces a tie, or a rounding that all elements share.
  if (index == 1) {
    lane.rounded = true;
    lane.weight = is_local(criteria_.scope) ? 1 / kDeviationsInLargest : 1;
    return lane;
  }
  // Lanes come in mirrored pairs, so that one of the two pushes each element towards its jump.
  const int pair = index / 2;
  lane.seed = (criteria_.seed << 8U) + pair;
  if (is_local(criteria_.scope)) {
    lane.amplitude = pair % 2 == 1 && !in_weaker_round() ? kLoudAmplitude : 1;
    lane.weight = 1 / (kDeviationsInLargest * lane.amplitude);
  } else {
    lane.amplitude = kProgramAmplitude;
    lane.weight = 1 / kProgramAmplitude;
    lane.in_program = criteria_.scope != Scope::kRewrite;
  }
  if (index % 2 == 1) lane.amplitude = -lane.amplitude;
  return lane;
}

std::vector<Lane> Trial::next_round() {
  std::vector<Lane> lanes;
  if (std::ranges::none_of(suspects_, &Suspect::open) || round_ + 1 == std::ssize(rounds_)) return lanes;
  ++round_;
  const bool plain =
      lanes_run_ >= kPlainLanes && std::ranges::all_of(suspects_, [](const Suspect& one) {
        return !one.open || (rms_of(one.standard) > kPlainRms && one.standard.outliers >= kPlainElements);
      });
  if (plain && !in_weaker_round()) return next_round();
  lanes.reserve(rounds_[round_].lanes);
  for (int i = 0; i < rounds_[round_].lanes; ++i)
    lanes.push_back(lane_at(lanes_run_++, rounds_[round_].arithmetic));
  return lanes;
}

void Trial::add_lane(int result, const Lane& lane, const numeric::Sums& sums) {
  constexpr double kRoundedMargin = 1.25;
  constexpr double kNoisyMargin = 2;
  Suspect& suspect = suspects_.at(result);
  suspect.last_lane = sums;
  double& allowed = in_weaker_round() ? suspect.weaker_lane_bias : suspect.lane_bias;
  const double margin = lane.rounded ? kRoundedMargin : kNoisyMargin / std::abs(lane.amplitude);
  allowed = std::max(allowed, margin * bias_of(sums));
}

void Trial::add_result(int result, const numeric::Sums& sums) {
  Suspect& suspect = suspects_.at(result);
  Gates gates = gates_for(criteria_);
  gates.lane_bias = suspect.lane_bias;
  if (!in_weaker_round()) {
    suspect.standard = sums;
    suspect.verdict = verdict_from(sums, gates);
    suspect.open = suspect.verdict.outcome == Outcome::kWrong;
    return;
  }
  numeric::Sums weaker = sums;
  if (rounds_[round_].arithmetic == Arithmetic::kFastAccumulation) {
    // Cutting terms off does make errors lean, but only one way, and only as far as the lanes show.
    weaker.gain = lean_beyond(sums.gain, suspect.last_lane.gain);
    weaker.offset = lean_beyond(sums.offset, suspect.last_lane.offset);
  } else if (criteria_.model.kind == OpKind::kResample && suspect.verdict.gate == "bias") {
    // Every plane is weighted by the same few rounded weights, which need not add up to one.
    weaker.gain = weaker.offset = 0;
  } else {
    // The others scatter errors more widely but do not make them lean, so bias keeps its old scale.
    weaker.gain = suspect.standard.gain;
    weaker.offset = suspect.standard.offset;
    if (rms_of(sums) > 0)
      gates.lane_bias += suspect.weaker_lane_bias * rms_of(suspect.standard) / rms_of(sums);
  }
  // Where every element carries its error, it follows the partial sums, whose sizes no lane knows.
  if (rms_of(suspect.standard) > kRmsGate) gates.worst *= kDenseWorstSlack;
  if (read_gates(weaker, gates).outside()) return;
  suspect.open = false;
  suspect.verdict.outcome = Outcome::kImprecise;
  suspect.verdict.reason = fmt::format("explained by {}", describe(rounds_[round_].arithmetic));
}

}  // namespace assay::judge
