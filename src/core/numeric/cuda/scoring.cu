#include "core/numeric/cuda/scalars.cuh"
#include "core/numeric/cuda/view.cuh"
#include "core/numeric/processors.h"

namespace assay::numeric::cuda {
namespace {

struct ScoreViews {
  View observed;
  View exact;
  View spread;
  // In row-major order, for the floor's sample.
  View sampled_exact;
  View sampled_spread;
};

static_assert(sizeof(ScoreViews) + sizeof(EnvelopeTerms) < 4000, "a kernel's parameters must fit in 4 KB");
static_assert(kSampleSize == kTileSize);

__device__ __forceinline__ double sample_of(const View& view, int i, std::int64_t size) {
  if (view.data == nullptr || i >= size) return 0;
  return static_cast<const double*>(view.data)[view.offset_of(sample_position(i, size))];
}

// Every block works the floor out for itself, which costs less than a second launch.
__device__ __forceinline__ double floor_of(std::int64_t size, const ScoreViews& views,
                                           const EnvelopeTerms& terms) {
  Values exact;
  Values deviations;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    exact[i] = sample_of(views.sampled_exact, i * kThreads + threadIdx.x, size);
    deviations[i] = sample_of(views.sampled_spread, i * kThreads + threadIdx.x, size);
  }
  bool ordinary = false;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    deviations[i] = sampled_deviation(exact[i], deviations[i], terms);
    ordinary = ordinary || (deviations[i] > 0 && Abs(exact[i]) < terms.envelope.sentinel);
  }
  const double limit = __syncthreads_or(ordinary) != 0 ? terms.envelope.sentinel : INFINITY;
  double largest = 0;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    deviations[i] = IfThenElseZero(Abs(exact[i]) < limit, deviations[i]);
    largest = Max(largest, deviations[i]);
  }
  const double unit = block_max(largest);
  if (unit == 0) return kSmallestSigma;

  double squares = 0;
  double members = 0;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const double scaled = deviations[i] * (1 / unit);
    squares += scaled * scaled;
    members += one_if(deviations[i] > 0);
  }
  squares = block_sum(squares);
  members = block_sum(members);
  return Max(kSmallestSigma, unit * sqrt(squares / members));
}

__device__ __forceinline__ void add_tally(const Tally& tally, std::int64_t size, Sums& sums) {
  const double skipped = block_sum(tally.skipped);
  const double worst = block_max(tally.worst);
  if (threadIdx.x == 0) {
    const double judged = (blockIdx.x == 0 ? static_cast<double>(size) : 0) - skipped;
    if (judged != 0) atomicAdd(&sums.judged, judged);
    if (skipped != 0) atomicAdd(&sums.skipped, skipped);
    // Doubles that are not negative are ordered as their bits are.
    atomicMax(reinterpret_cast<long long*>(&sums.worst), __double_as_longlong(worst));
  }
  add_block_sum(sums.mismatches, tally.mismatches);
  add_block_sum(sums.nonzero, tally.nonzero);
  add_block_sum(sums.squares, tally.squares);
  add_block_sum(sums.outliers, tally.outliers);
  add_block_sum(sums.gain, tally.gain);
  add_block_sum(sums.offset, tally.offset);
}

template <bool kDense>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    score_floats(std::int64_t size, const __grid_constant__ ScoreViews views,
                 const __grid_constant__ EnvelopeTerms terms, Sums* sums) {
  const double floor = terms.envelope.floor > 0 ? terms.envelope.floor : floor_of(size, views, terms);
  Tally tally = empty_tally();
  for_each_tile(size, [&](Tile tile) {
    const Values exact = decode_float64(fetch_as<std::uint64_t, kDense>(views.exact, tile));
    const Values spread = decode_float64(fetch_as<std::uint64_t, kDense>(views.spread, tile));
    const Values observed = decode(views.observed, fetch<kDense>(views.observed, tile));
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      tally_float(observed[i], exact[i], spread[i], inverse_sigma(exact[i], spread[i], floor, terms), terms,
                  tally);
    }
  });
  add_tally(tally, size, *sums);
}

template <bool kDense>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    score_integers(std::int64_t size, const __grid_constant__ ScoreViews views, Sums* sums) {
  Tally tally = empty_tally();
  for_each_tile(size, [&](Tile tile) {
    const Values spread = decode_float64(fetch_as<std::uint64_t, kDense>(views.spread, tile));
    const Bits observed = fetch<kDense>(views.observed, tile);
    const Bits exact = fetch<kDense>(views.exact, tile);
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      tally_integer(integer_distance(views.exact.dtype, views.exact.element_size, observed[i], exact[i]),
                    spread[i], tally);
    }
  });
  add_tally(tally, size, *sums);
}

}  // namespace

void score(const ScoreInputs& inputs, Sums* sums, Queue queue) {
  const AxisOrder order = memory_order(inputs.exact);
  const AxisOrder row_major = row_major_order(inputs.exact);
  const ScoreViews views{{&inputs.observed, order},
                         {&inputs.exact, order},
                         {inputs.spread, order},
                         {&inputs.exact, row_major},
                         {inputs.spread, row_major}};
  const bool dense = views.observed.dense && views.exact.dense && views.spread.dense;
  const std::int64_t size = inputs.exact.size();
  const Launch launch(inputs.exact.cuda_device, queue);
  if (views.observed.floats) {
    launch.reduce(dense ? score_floats<true> : score_floats<false>, size, views,
                  EnvelopeTerms(inputs.envelope), sums);
  } else {
    launch.reduce(dense ? score_integers<true> : score_integers<false>, size, views, sums);
  }
}

}  // namespace assay::numeric::cuda
