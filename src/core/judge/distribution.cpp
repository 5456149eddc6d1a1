#include "core/judge/distribution.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <string>
#include <vector>

namespace assay::judge {
namespace {

// Places are read on a grid of this many cells, whose edges are the quantiles that are tested.
constexpr int kCells = 1 << 14;
constexpr int kEvenQuantiles = 128;
constexpr double kLeastChanceSlack = 0x1p-20;  // a float32 source, and the error of our own functions
constexpr double kChanceSumUnit = 0x1p-24;

// The cells that a place may lie in.
struct CellRange {
  int first;
  int last;
};

// How often something of a known chance happened in independent tries. Rounding leaves some of them open.
struct Tally {
  double chance = 0;
  double tries = 0;
  double surely = 0;
  double possibly = 0;

  // Of the counts that it allows, the one nearest to the expected.
  double share() const { return std::clamp(chance, surely / tries, possibly / tries); }

  // By Chernoff's bound, a share so far out on its side has a chance of exp(-surprise) at most.
  double surprise() const {
    const auto part = [](double seen, double due) { return seen > 0 ? seen * std::log(seen / due) : 0; };
    return tries > 0 ? std::max(tries * (part(share(), chance) + part(1 - share(), 1 - chance)), 0.0) : 0;
  }
};

// Two draws are alike if their places fall in one bin. Folding at the median compares only their sizes.
struct Likeness {
  int bins;
  bool folds;
  const char* wording;

  CellRange bins_of(CellRange cells) const {
    constexpr int kHalf = kCells / 2;
    if (!folds) return {cells.first * bins / kCells, cells.last * bins / kCells};
    const auto bin = [this](int cell) { return std::min(cell, kCells - 1 - cell) * bins / kHalf; };
    const auto [outer, inner] = std::minmax({bin(cells.first), bin(cells.last)});
    return {outer, cells.first < kHalf && cells.last >= kHalf ? bins - 1 : inner};
  }
};

constexpr std::array<Likeness, 3> kLikenesses{{{2, false, "on one side of the median"},
                                               {2, true, "both inside or both outside the quartiles"},
                                               {16, false, "in one sixteenth of the distribution"}}};

std::vector<CellRange> cells_of(numeric::Stretches places) {
  const auto cell = [](double place) {
    return static_cast<int>(std::clamp(place * kCells, 0.0, kCells - 1.0));
  };
  std::vector<CellRange> cells(places.low.size(), {0, kCells - 1});
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (places.low[i] <= places.high[i]) cells[i] = {cell(places.low[i]), cell(places.high[i])};
  }
  return cells;
}

// The draws below each quantile: evenly spaced ones, and in each tail every power of two.
std::vector<Tally> quantile_tallies(const std::vector<CellRange>& cells) {
  std::vector<int> firsts(kCells);
  std::vector<int> lasts(kCells);
  for (const CellRange range : cells) {
    ++firsts[range.first];
    ++lasts[range.last];
  }
  std::vector<Tally> tallies;
  Tally below{.tries = static_cast<double>(cells.size())};
  for (int edge = 1; edge < kCells; ++edge) {
    below.chance = static_cast<double>(edge) / kCells;
    below.surely += lasts[edge - 1];
    below.possibly += firsts[edge - 1];
    const int to_end = std::min(edge, kCells - edge);
    if (edge % (kCells / kEvenQuantiles) == 0 || (to_end & (to_end - 1)) == 0) tallies.push_back(below);
  }
  return tallies;
}

// No draw is in two pairs, so the pairs are independent.
Tally pair_tally(const std::vector<CellRange>& cells, std::int64_t lag, const Likeness& likeness) {
  Tally alike{.chance = 1.0 / likeness.bins};
  for (std::int64_t start = 0; start + lag < std::ssize(cells); start += 2 * lag) {
    for (std::int64_t i = start; i < std::min(start + lag, std::ssize(cells) - lag); ++i) {
      const CellRange a = likeness.bins_of(cells[i]);
      const CellRange b = likeness.bins_of(cells[i + lag]);
      alike.tries += 1;
      alike.surely += std::min(a.first, b.first) == std::max(a.last, b.last) ? 1 : 0;
      alike.possibly += std::max(a.first, b.first) <= std::min(a.last, b.last) ? 1 : 0;
    }
  }
  return alike;
}

// These shares of the false-alarm rate add up to it over any number of samples.
double rate_of_sample(std::int64_t number) {
  const auto nth = static_cast<double>(number);
  return kFalseAlarmRate / (nth * (nth + 1));
}

// For one of `among` tallies that share a false-alarm rate, each with two sides.
double score_among(const Tally& tally, std::size_t among, double rate) {
  return kRmsGate * std::sqrt(tally.surprise() / std::log(2 * static_cast<double>(among) / rate));
}

}  // namespace

Resolution resolution_of(numeric::DType dtype, double terms) {
  const double summed = kLeastChanceSlack + terms * kChanceSumUnit;
  if (!numeric::is_float(dtype)) return {.relative = 0x1p-52, .whole = 0x1p53, .chance = summed};
  const numeric::Format format = numeric::format_of(dtype);
  const double half_ulp = std::ldexp(1.0, -format.precision);
  // A draw is scaled and shifted, from a uniform one that may have only the dtype's own bits.
  return {.relative = 2 * half_ulp,
          .absolute = format.min_normal,
          .whole = 1 / half_ulp,
          .chance = summed + half_ulp};
}

Verdict distribution_verdict(numeric::Stretches places, std::span<const std::int64_t> lags,
                             std::int64_t number) {
  if (places.low.size() != places.high.size() || number < 1 ||
      std::ranges::any_of(lags, [](std::int64_t lag) { return lag < 1; })) {
    throw std::invalid_argument("each place has two ends, and lags and samples count from 1");
  }
  const std::vector<CellRange> cells = cells_of(places);
  const std::vector<Tally> quantiles = quantile_tallies(cells);
  const auto score_of = [number](const Tally& tally, std::size_t among) {
    return score_among(tally, among, rate_of_sample(number) / 2);  // half for each of the two tests
  };
  const auto wrong = [](double score, const std::string& reason) {
    return Verdict{Outcome::kWrong, score, "distribution", reason};
  };

  const Tally worst = *std::ranges::max_element(quantiles, {}, &Tally::surprise);
  double score = score_of(worst, quantiles.size());
  if (score > kRmsGate) {
    const bool is_upper = worst.chance > 0.5;
    const auto percent = [is_upper](double share) { return 100 * (is_upper ? 1 - share : share); };
    return wrong(score, fmt::format("{:.3g}% of {} draws lie in the {} {:.3g}% of their distribution",
                                    percent(worst.share()), cells.size(), is_upper ? "highest" : "lowest",
                                    percent(worst.chance)));
  }
  for (const std::int64_t lag : lags) {
    for (const Likeness& likeness : kLikenesses) {
      const Tally alike = pair_tally(cells, lag, likeness);
      // The lag may have been the worst of all, so every lag counts as tested.
      score = std::max(score, score_of(alike, kLikenesses.size() * (cells.size() + 1)));
      if (score > kRmsGate) {
        return wrong(score,
                     fmt::format("draws are not independent: {:.3g}% of pairs {} apart in the sample are "
                                 "{}, where {:.3g}% should be",
                                 100 * alike.share(), lag, likeness.wording, 100 * alike.chance));
      }
    }
  }
  return {.score = score};
}

Verdict reach_verdict(double reached, double due, double categories, double picks, std::int64_t number) {
  // One category coming up makes the others less likely to, so Chernoff's bound holds for their count.
  const double score =
      score_among({due / categories, categories, reached, reached}, 1, rate_of_sample(number));
  if (!(score > kRmsGate)) return {.score = score};
  return {Outcome::kWrong, score, "distribution",
          fmt::format("{} picks reached {} different categories, where about {:.0f} are due", picks, reached,
                      due)};
}

}  // namespace assay::judge
