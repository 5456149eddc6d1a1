// The CUDA kernels that write lanes and their spread.
#include "core/numeric/cuda/scalars.cuh"
#include "core/numeric/cuda/view.cuh"
#include "core/numeric/processors.h"

namespace assay::numeric::cuda {
namespace {

template <bool kDense>
__global__ void __launch_bounds__(kThreads)
    widen_kernel(std::int64_t size, const __grid_constant__ View from, const __grid_constant__ View to) {
  for_each_tile(size, [&](Tile tile) { store<kDense>(to, tile, decode(from, fetch<kDense>(from, tile))); });
}

template <bool kDense>
__global__ void __launch_bounds__(kThreads)
    perturb_kernel(std::int64_t size, const __grid_constant__ View from, const __grid_constant__ View to,
                   const __grid_constant__ NoiseTerms terms) {
  for_each_tile(size, [&](Tile tile) {
    Values values = decode(from, fetch<kDense>(from, tile));
    const Offsets offsets = offsets_in<kDense>(to, tile);
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      const auto draw = static_cast<std::int32_t>(hash_offset(static_cast<Word>(offsets[i]), terms.key));
      values[i] = perturbed(values[i], draw, terms);
    }
    store<kDense>(to, tile, values);
  });
}

template <bool kDense>
__global__ void __launch_bounds__(kThreads)
    widen_spread_kernel(std::int64_t size, const __grid_constant__ View lane,
                        const __grid_constant__ View exact, double weight,
                        const __grid_constant__ View spread) {
  for_each_tile(size, [&](Tile tile) {
    const Bits lane_bits = fetch<kDense>(lane, tile);
    const Bits exact_bits = fetch<kDense>(exact, tile);
    Values spreads = decode_float64(fetch_as<std::uint64_t, kDense>(spread, tile));
    if (lane.floats) {
      const Values a = decode(lane, lane_bits);
      const Values b = decode_float64(exact_bits);
#pragma unroll
      for (int i = 0; i < kPerThread; ++i) spreads[i] = widened_spread(spreads[i], a[i], b[i], weight);
    } else {
#pragma unroll
      for (int i = 0; i < kPerThread; ++i) {
        const double distance = integer_distance(lane.dtype, lane.element_size, lane_bits[i], exact_bits[i]);
        spreads[i] = widened_spread(spreads[i], distance, 0, weight);
      }
    }
    store<kDense>(spread, tile, spreads);
  });
}

}  // namespace

void widen(const Tensor& from, const Tensor& to, Queue queue) {
  const AxisOrder order = memory_order(to);
  const View source(&from, order);
  const View target(&to, order);
  const auto kernel = source.dense && target.dense ? widen_kernel<true> : widen_kernel<false>;
  Launch(to.cuda_device, queue).map(kernel, to.size(), source, target);
}

void perturb(const Tensor& from, const Tensor& to, const Noise& noise, Queue queue) {
  const AxisOrder order = memory_order(to);
  const View source(&from, order);
  const View target(&to, order);
  const auto kernel = source.dense && target.dense ? perturb_kernel<true> : perturb_kernel<false>;
  Launch(to.cuda_device, queue).map(kernel, to.size(), source, target, NoiseTerms(noise));
}

void widen_spread(const Tensor& lane, const Tensor& exact, double weight, const Tensor& spread, Queue queue) {
  const AxisOrder order = memory_order(spread);
  const View lane_view(&lane, order);
  const View exact_view(&exact, order);
  const View spread_view(&spread, order);
  const bool dense = lane_view.dense && exact_view.dense && spread_view.dense;
  const auto kernel = dense ? widen_spread_kernel<true> : widen_spread_kernel<false>;
  Launch(exact.cuda_device, queue).map(kernel, exact.size(), lane_view, exact_view, weight, spread_view);
}

}  // namespace assay::numeric::cuda
