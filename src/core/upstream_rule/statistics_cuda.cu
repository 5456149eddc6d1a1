#include <mutex>

#include "core/numeric/cuda/scalars.cuh"
#include "core/numeric/cuda/view.cuh"
#include "core/upstream_rule/statistics.h"

namespace assay::upstream_rule {
namespace {

using namespace numeric::cuda;

#include "core/upstream_rule/statistics-inl.h"

// Each device has its own copy. Keeping the results here spares an allocation.
constexpr std::size_t kRows = 4096;
__device__ double device_rows[kRows][kStatisticCount];
std::mutex device_rows_mutex;

template <bool kDense>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    measure_kernel(std::int64_t size, const __grid_constant__ View eager,
                   const __grid_constant__ View compiled, const __grid_constant__ View fp64,
                   const __grid_constant__ Closeness closeness, Statistics* row) {
  RunningStatistics running = no_statistics();
  for_each_tile(size, [&](Tile tile) {
    const Bits eager_bits = fetch<kDense>(eager, tile);
    const Bits compiled_bits = fetch<kDense>(compiled, tile);
    const Values g = decode(fp64, fetch<kDense>(fp64, tile));
    const Values e = decode(eager, eager_bits);
    const Values c = decode(compiled, compiled_bits);
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) observe(e[i], c[i], g[i], closeness, running);
  });
#pragma unroll
  for (int i = 0; i < kStatisticCount; ++i) add_block_sum(row->sums[i], running.sums[i]);
}

void queue_measurement(const Launch& launch, const Operands& operands, Statistics* row) {
  const numeric::AxisOrder order = numeric::memory_order(operands.fp64);
  const View eager(&operands.eager, order);
  const View compiled(&operands.compiled, order);
  const View fp64(&operands.fp64, order);
  const auto kernel =
      eager.dense && compiled.dense && fp64.dense ? measure_kernel<true> : measure_kernel<false>;
  launch.reduce(kernel, operands.eager.size(), eager, compiled, fp64, operands.closeness, row);
}

}  // namespace

std::vector<Statistics> measure_on_cuda(std::span<const Operands> list, numeric::Queue queue) {
  std::vector<Statistics> results(list.size());
  if (list.empty()) return results;
  const std::lock_guard lock(device_rows_mutex);
  const Launch launch(list.front().eager.cuda_device, queue);
  void* rows = nullptr;
  check(cudaGetSymbolAddress(&rows, device_rows));
  for (std::size_t first = 0; first < list.size(); first += kRows) {
    const std::size_t count = std::min(kRows, list.size() - first);
    const std::size_t bytes = count * sizeof(Statistics);
    check(cudaMemsetAsync(rows, 0, bytes, launch.stream));
    for (std::size_t i = 0; i < count; ++i)
      queue_measurement(launch, list[first + i], static_cast<Statistics*>(rows) + i);
    check(cudaMemcpyAsync(&results[first], rows, bytes, cudaMemcpyDeviceToHost, launch.stream));
  }
  check(cudaStreamSynchronize(launch.stream));
  return results;
}

}  // namespace assay::upstream_rule
