#include "core/numeric/cpu/scoring.h"

#include <algorithm>
#include <cstring>

#include "core/numeric/cpu/blocks.h"
#include "core/numeric/cpu/targets.h"
#include "core/numeric/terms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/cpu/scoring.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace assay::numeric::cpu::HWY_NAMESPACE {
namespace {

#include "core/numeric/cpu/vectors-inl.h"
#include "core/numeric/formulas-inl.h"

using Sample = std::array<double, kSampleSize>;

// Fills the sample, with zeros up to a whole step, and returns that length.
int take_sample(const Walk* walk, std::int64_t size, Sample& sample) {
  const Block taken{0, static_cast<int>(std::min<std::int64_t>(size, kSampleSize))};
  std::fill_n(sample.begin(), taken.padded(), 0.0);
  for (int i = 0; walk != nullptr && i < taken.count; ++i) {
    const std::int64_t offset = walk->offset_of(sample_position(i, size));
    std::memcpy(&sample[i], static_cast<const char*>(walk->data) + offset * walk->element_size,
                sizeof(double));
  }
  return taken.padded();
}

double floor_of(const ScoreInputs& inputs, const EnvelopeTerms& terms) {
  if (!is_float(inputs.observed.dtype)) return 0;
  const ScoreWalks walks(inputs, row_major_order(inputs.exact));
  Sample exact;
  Sample deviations;
  const int count = take_sample(&walks.exact, inputs.exact.size(), exact);
  take_sample(walks.spread ? &*walks.spread : nullptr, inputs.exact.size(), deviations);

  const Real sentinel = splat(terms.envelope.sentinel);
  Real largest = splat(0);
  Real largest_ordinary = splat(0);
  for (int i = 0; i < count; i += kLanes) {
    const Real deviation = sampled_deviation(load(&exact[i]), load(&deviations[i]), terms);
    largest = Max(largest, deviation);
    largest_ordinary = Max(largest_ordinary, IfThenElseZero(Abs(load(&exact[i])) < sentinel, deviation));
    store(deviation, &deviations[i]);
  }
  const bool any_ordinary = max_of(largest_ordinary) > 0;
  const double unit = max_of(any_ordinary ? largest_ordinary : largest);
  if (unit == 0) return kSmallestSigma;

  const Real limit = any_ordinary ? sentinel : splat(INFINITY);
  Real squares = splat(0);
  Real members = splat(0);
  for (int i = 0; i < count; i += kLanes) {
    const Real deviation = IfThenElseZero(Abs(load(&exact[i])) < limit, load(&deviations[i]));
    const Real scaled = deviation * splat(1 / unit);
    squares = MulAdd(scaled, scaled, squares);
    members = members + one_if(deviation > splat(0));
  }
  return std::max(kSmallestSigma, unit * std::sqrt(sum_of(squares) / sum_of(members)));
}

// One block of each tensor.
struct FloatBlock {
  const double* observed;
  const double* exact;
  const double* spread;
  int length;
  Lookahead<3> ahead;
};

// Below this floor, squares could vanish unless they are scaled.
constexpr double kSmallestPlainFloor = 0x1p-400;

// What a first pass over a block finds, with no scaling and no roots.
struct Survey {
  bool plain;   // nothing overflowed, and all values are finite
  bool quiet;   // also no outlier and no error beyond the slack, as in most sound results
  Tally tally;  // complete if the block is quiet
};

// Writes 1 / sigma^2 to `weights`.
HWY_INLINE Survey survey(const FloatBlock& block, double floor, const EnvelopeTerms& terms, double* weights) {
  Tally tally = empty_tally();
  Real variances = splat(0);
  Real largest_square = splat(0);
  Real largest_excess = splat(0);
  for (int i = 0; i < block.length; i += kLanes) {
    block.ahead.fetch(i);
    const Real exact = load(block.exact + i);
    const Real error = load(block.observed + i) - exact;
    const Real variance = sum_of_squares(rounding_deviation(exact, terms), inherited_deviation(exact, terms),
                                         load(block.spread + i), splat(floor));
    const Real weight = splat(1) / variance;
    const Real square = error * weight * error;
    store(weight, weights + i);
    variances = variances + variance;
    tally.squares = tally.squares + square;
    tally.nonzero = tally.nonzero + one_if(Abs(exact) > splat(0));
    largest_square = Max(largest_square, square);
    largest_excess = Max(largest_excess, Abs(error) - slack_of(exact, terms));
  }
  tally.worst = Sqrt(largest_square);
  const bool plain = floor >= kSmallestPlainFloor && all_of(is_finite(variances + tally.squares));
  const Real limit = splat(std::min(terms.envelope.outlier, kLargestScore));
  return {plain, plain && all_of(And(tally.worst <= limit, is_zero(largest_excess))), tally};
}

// Takes the cheapest way that the block allows. `z` is scratch, and ends with each element's score if those
// are `wanted`.
HWY_INLINE void tally_block(const FloatBlock& block, double floor, const EnvelopeTerms& terms, Tally& tally,
                            double* z, bool wanted) {
  const Survey found = survey(block, floor, terms, z);
  if (found.quiet && !wanted) {
    tally.squares = tally.squares + found.tally.squares;
    tally.nonzero = tally.nonzero + found.tally.nonzero;
    tally.worst = Max(tally.worst, found.tally.worst);
  } else if (found.plain) {
    for (int i = 0; i < block.length; i += kLanes)
      store(tally_finite(load(block.observed + i), load(block.exact + i), Sqrt(load(z + i)), terms, tally),
            z + i);
  } else {
    for (int i = 0; i < block.length; i += kLanes) {
      const Real exact = load(block.exact + i);
      const Real spread = load(block.spread + i);
      const Real per_sigma = inverse_sigma(exact, spread, splat(floor), terms);
      store(tally_float(load(block.observed + i), exact, spread, per_sigma, terms, tally), z + i);
    }
  }
}

// Scores a chunk. Also writes each element's score, if `scores` is given.
Sums score_range(const ScoreWalks& walks, const EnvelopeTerms& given, double floor, const Walk* scores,
                 Range range) {
  const EnvelopeTerms terms = given;  // a copy, which no store can change
  std::array<Buffer, 4> buffers;
  double* z = buffers[3].data();
  const Walk* spread_walk = walks.spread ? &*walks.spread : nullptr;
  const bool floats = is_float(walks.observed.dtype);
  const std::optional<Walk> gathered = floats ? gather_chunk(walks.observed, range) : std::nullopt;
  Tally tally = empty_tally();
  for (std::int64_t begin = range.begin; begin < range.end; begin += kBlockSize) {
    const Block block = block_at(begin, range);
    const double* spread = read_optional(spread_walk, block, buffers[0]);
    if (floats) {
      const FloatBlock values{gathered ? read(*gathered, {begin - range.begin, block.count}, buffers[1])
                                       : read(walks.observed, block, buffers[1]),
                              read(walks.exact, block, buffers[2]), spread, block.padded(),
                              Lookahead<3>({&walks.observed, &walks.exact, spread_walk}, block)};
      tally_block(values, floor, terms, tally, z, scores != nullptr);
    } else {
      const double* distance = read_distances(walks.observed, walks.exact, block, buffers[1]);
      for (int i = 0; i < block.padded(); i += kLanes) {
        store(tally_integer(load(distance + i), load(spread + i), tally), z + i);
      }
    }
    if (scores != nullptr) write(*scores, block, z);
  }
  return {.judged = static_cast<double>(range.end - range.begin) - sum_of(tally.skipped),
          .skipped = sum_of(tally.skipped),
          .mismatches = sum_of(tally.mismatches),
          .nonzero = sum_of(tally.nonzero),
          .squares = sum_of(tally.squares),
          .worst = max_of(tally.worst),
          .outliers = sum_of(tally.outliers),
          .gain = sum_of(tally.gain),
          .offset = sum_of(tally.offset)};
}

}  // namespace
}  // namespace assay::numeric::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::numeric::cpu {

HWY_EXPORT(floor_of);
HWY_EXPORT(score_range);

double floor_for(const ScoreInputs& inputs) {
  if (inputs.envelope.floor > 0) return inputs.envelope.floor;
  return HWY_DYNAMIC_DISPATCH(floor_of)(inputs, EnvelopeTerms(inputs.envelope));
}

void score(const ScoreInputs& inputs, Sums* sums, Queue queue) {
  const EnvelopeTerms terms(inputs.envelope);
  const double floor = floor_for(inputs);
  const ScoreWalks walks(inputs, memory_order(inputs.exact));
  const auto score_chunk = [&](Range range) {
    return HWY_DYNAMIC_DISPATCH(score_range)(walks, terms, floor, nullptr, range);
  };
  for (const Sums& part : map_chunks(inputs.exact.size(), queue.threads, score_chunk)) sums->add(part);
}

void score_elements(const ScoreInputs& inputs, const Tensor& scores) {
  const EnvelopeTerms terms(inputs.envelope);
  const double floor = floor_for(inputs);
  const AxisOrder order = memory_order(scores);
  const Walk target(scores, order);
  const ScoreWalks walks(inputs, order);
  for_each_chunk(scores.size(), 1, [&](Range range) {
    HWY_DYNAMIC_DISPATCH(score_range)(walks, terms, floor, &target, range);
  });
}

}  // namespace assay::numeric::cpu
#endif
