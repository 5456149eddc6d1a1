// The test by which a script tells a fault from rounding: one of the judge's gates, in a form that fits a
// line.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/judge/trial.h"

namespace assay::repro {

// Of z: each element's error, in standard deviations of its envelope.
enum class Statistic { kWorst, kRms, kGain, kOffset };

// One result, element by element. Where `rounding` is infinite, any value is right.
struct Errors {
  std::span<const double> got;
  std::span<const double> expected;
  std::span<const double> rounding;

  [[nodiscard]] double z(std::size_t i) const;
  [[nodiscard]] double measure(Statistic statistic) const;
  [[nodiscard]] std::size_t worst_element() const;
};

struct Gate {
  Statistic statistic = Statistic::kWorst;
  double limit = 0;

  [[nodiscard]] bool trips(const Errors& errors) const { return errors.measure(statistic) > limit; }
};

// Of the gates that the verdict was reached by, the plainest that these errors trip, if any.
std::optional<Gate> choose_gate(const judge::Verdict& verdict, const Errors& errors);

// A script tests a random op by counting independent events among its draws. It makes more draws than the
// audit, since one count says less than all of the audit's.
inline constexpr std::int64_t kTallyDraws = 1 << 20;
inline constexpr Gate kTallyGate{Statistic::kWorst, 7};

// Of a call that gives so many events, and reads or writes so many elements.
std::int64_t tally_calls(std::int64_t events, std::int64_t elements);

// The rounding of such a count, whose mean is known to within `doubt`. By Bernstein's inequality, sound draws
// trip the gate less than once in 10^8.
double tally_rounding(double variance, double doubt);

}  // namespace assay::repro
