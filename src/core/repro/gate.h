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

}  // namespace assay::repro
