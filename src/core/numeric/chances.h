// Cumulative chances that PyTorch has no function for. Spans of unequal length throw std::invalid_argument.
#pragma once

#include <cstddef>
#include <span>

namespace assay::numeric {

// One stretch of [0, 1] for each element.
struct Stretches {
  std::span<double> low;
  std::span<double> high;
};

// Lays the weights of a row end to end over [0, 1], and gives the stretch that each of the row's picks takes.
// Unless it `replaces`, earlier picks are left out. A pick that is no category, or has none to choose from,
// gets the whole of [0, 1].
void place_picks(std::span<const double> weights, std::span<const double> picks, std::size_t rows,
                 bool replaces, Stretches places);

// Bounds the chance of at most so many wins.
void bound_binomial(std::span<const double> wins, std::span<const double> trials,
                    std::span<const double> chances, Stretches bounds);

}  // namespace assay::numeric
