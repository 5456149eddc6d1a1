// CPU kernels see every tensor as a series of small, dense float64 blocks. A block of a dense float64 tensor
// is that tensor's own memory; any other is gathered and widened into the first-level cache.
#pragma once

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "core/numeric/cpu/thread_pool.h"
#include "core/numeric/walk.h"

namespace assay::numeric::cpu {

inline constexpr int kBlockSize = 512;
inline constexpr int kBlockStep = 16;  // a multiple of every target's vector length

// Work is split by size alone, so sums come out the same on any number of threads.
inline constexpr std::int64_t kChunkSize = 32768;

// Positions along a Walk.
struct Range {
  std::int64_t begin;
  std::int64_t end;
};

struct Block {
  std::int64_t begin;
  int count;

  // Loops run to here, over zeros.
  int padded() const { return (count + kBlockStep - 1) / kBlockStep * kBlockStep; }
};

inline Block block_at(std::int64_t begin, Range range) {
  return {begin, static_cast<int>(std::min<std::int64_t>(kBlockSize, range.end - begin))};
}

struct alignas(64) Buffer : std::array<double, kBlockSize> {};

// The block's values, of any dtype. They lie in `buffer` or in the tensor.
const double* read(const Walk& walk, Block block, Buffer& buffer);

// As `read`, with zeros for an absent tensor.
const double* read_optional(const Walk* walk, Block block, Buffer& buffer);

// A dense copy of a chunk whose elements lie far apart, or nothing if reading it in blocks is as fast. The
// copy's positions count from the chunk's start, and it lasts until this thread's next call.
std::optional<Walk> gather_chunk(const Walk& walk, Range chunk);

// |a - b| for integers or bools.
const double* read_distances(const Walk& a, const Walk& b, Block block, Buffer& buffer);

// Where to compute a block of a float64 tensor, before `write` is given that address.
double* destination(const Walk& walk, Block block, Buffer& buffer);
void write(const Walk& walk, Block block, const double* values);

// Asks memory for the next block of each tensor, a little in each turn of a loop over this block. Without it,
// memory would stand idle during the arithmetic, and the arithmetic during `read`.
template <std::size_t kCount>
class Lookahead {
 public:
  Lookahead(const std::array<const Walk*, kCount>& walks, Block block) {
    for (std::size_t k = 0; k < kCount; ++k) {
      const Walk* walk = walks[k];
      const bool dense =
          walk != nullptr && walk->dense() && block.begin + kDistance + kBlockSize <= walk->shape[0];
      steps_[k] = dense ? walk->element_size : 0;
      starts_[k] =
          dense ? static_cast<const char*>(walk->data) + (block.begin + kDistance) * steps_[k] : &kAnywhere;
    }
  }

  HWY_INLINE void fetch(int i) const { fetch(i, std::make_index_sequence<kCount>()); }

 private:
  template <std::size_t... kIndex>
  HWY_INLINE void fetch(int i, std::index_sequence<kIndex...> /*indices*/) const {
    (hwy::Prefetch(starts_[kIndex] + i * steps_[kIndex]), ...);
  }

  static constexpr std::int64_t kDistance = kBlockSize;
  static constexpr char kAnywhere = 0;
  std::array<const char*, kCount> starts_{};
  std::array<std::int64_t, kCount> steps_{};
};

inline std::int64_t chunk_count(std::int64_t size) { return (size + kChunkSize - 1) / kChunkSize; }

template <typename Work>
void for_each_chunk(std::int64_t size, int threads, const Work& work) {
  if (size <= kChunkSize) return work(Range{0, size});
  parallel_for(chunk_count(size), threads, [&](std::int64_t chunk) {
    work(Range{chunk * kChunkSize, std::min(size, (chunk + 1) * kChunkSize)});
  });
}

// Each chunk's result, in order.
template <typename Work>
auto map_chunks(std::int64_t size, int threads, const Work& work) {
  std::vector<decltype(work(Range{}))> results(chunk_count(size));
  for_each_chunk(size, threads, [&](Range range) { results[range.begin / kChunkSize] = work(range); });
  return results;
}

}  // namespace assay::numeric::cpu
