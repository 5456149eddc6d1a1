// The shape of every launch, and sums across a block.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "core/numeric/tensor.h"

namespace assay::numeric::cuda {

// A block takes a tile at a time. Each thread starts all its loads before it uses one, to hide their latency.
inline constexpr int kThreads = 256;
inline constexpr int kPerThread = 4;
inline constexpr int kTileSize = kThreads * kPerThread;

// How many blocks of a reduction share a multiprocessor. They stay for the whole tensor, so that each pays
// once for its start and for its atomic additions.
inline constexpr int kResidentBlocks = 3;

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// Makes a tensor's device current while it lives.
class Launch {
 public:
  Launch(int device, Queue queue)
      : stream(reinterpret_cast<cudaStream_t>(queue.cuda_stream)), device_(device) {
    check(cudaGetDevice(&previous_));
    if (previous_ != device_) check(cudaSetDevice(device_));
  }
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }

  template <typename... Arguments>
  void map(void (*kernel)(std::int64_t, Arguments...), std::int64_t size,
           const Arguments&... arguments) const {
    start(kernel, 1 << 30, size, arguments...);
  }

  template <typename... Arguments>
  void reduce(void (*kernel)(std::int64_t, Arguments...), std::int64_t size,
              const Arguments&... arguments) const {
    int multiprocessors = 0;
    check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device_));
    start(kernel, multiprocessors * kResidentBlocks, size, arguments...);
  }

  const cudaStream_t stream;

 private:
  template <typename... Arguments>
  void start(void (*kernel)(std::int64_t, Arguments...), std::int64_t most_blocks, std::int64_t size,
             const Arguments&... arguments) const {
    const auto blocks = static_cast<unsigned>(std::min(most_blocks, (size + kTileSize - 1) / kTileSize));
    kernel<<<blocks, kThreads, 0, stream>>>(size, arguments...);
    check(cudaGetLastError());
  }

  int device_;
  int previous_ = 0;
};

// This thread's elements of one tile. Neighbouring threads have neighbouring elements.
struct Tile {
  __device__ std::int64_t position(int i) const { return first + i * kThreads; }
  __device__ bool has(int i) const { return i * kThreads < left; }

  std::int64_t first;
  int left;  // elements from `first` to the end, at most kTileSize
};

template <typename Work>
__device__ __forceinline__ void for_each_tile(std::int64_t size, const Work& work) {
  const std::int64_t step = std::int64_t{gridDim.x} * kTileSize;
  for (std::int64_t first = std::int64_t{blockIdx.x} * kTileSize + threadIdx.x; first < size; first += step) {
    work(Tile{first, static_cast<int>(size - first < kTileSize ? size - first : kTileSize)});
  }
}

// Every thread of the block must call these, and each gets the result.
template <typename Combine>
__device__ __forceinline__ double across_block(double value, const Combine& combine) {
  constexpr int kWarp = 32;
  __shared__ double of_warp[kThreads / kWarp];
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xffffffffU, value, distance));
  }
  __syncthreads();  // the previous call's results have been read
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < kThreads / kWarp; ++warp) value = combine(value, of_warp[warp]);
  return value;
}

__device__ __forceinline__ double block_sum(double value) {
  return across_block(value, [](double a, double b) { return a + b; });
}

__device__ __forceinline__ double block_max(double value) {
  return across_block(value, [](double a, double b) { return fmax(a, b); });
}

__device__ __forceinline__ void add_block_sum(double& total, double value) {
  const double sum = block_sum(value);
  if (threadIdx.x == 0 && sum != 0) atomicAdd(&total, sum);
}

}  // namespace assay::numeric::cuda
