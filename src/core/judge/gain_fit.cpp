#include "core/judge/gain_fit.h"

#include <cmath>

namespace assay::judge {

bool is_worth_fitting(std::size_t ops, std::size_t earlier_occurrences) {
  constexpr std::size_t kFittedOccurrences = 4;
  return ops > 1 && earlier_occurrences < kFittedOccurrences;
}

double explained_share(double effect_by_error, double effect_squared, double error_squared) {
  const double squared_correlation = (effect_by_error / effect_squared) * (effect_by_error / error_squared);
  return std::isfinite(squared_correlation) ? squared_correlation : 0;
}

}  // namespace assay::judge
