// The CPU kernels that write lanes and their spread.
#include "core/numeric/cpu/blocks.h"
#include "core/numeric/cpu/targets.h"
#include "core/numeric/processors.h"
#include "core/numeric/terms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/cpu/lanes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace assay::numeric::cpu::HWY_NAMESPACE {
namespace {

#include "core/numeric/cpu/vectors-inl.h"
#include "core/numeric/formulas-inl.h"

struct alignas(64) Draws : std::array<std::uint32_t, kBlockSize> {};

void draw(const Walk& walk, Block block, std::uint64_t key, Draws& draws) {
  const bool dense = walk.dense();
  if (!dense) {
    walk.for_each_run(block.begin, block.count, [&](int done, std::int64_t offset, int length) {
      for (int i = 0; i < length; ++i)
        draws[done + i] = static_cast<std::uint32_t>(offset + i * walk.strides[0]);
    });
  }
  const Word first = hn::Iota(Words(), 0) + splat_word(static_cast<std::uint32_t>(block.begin));
  for (int i = 0; i < block.padded(); i += static_cast<int>(hn::Lanes(Words()))) {
    const Word offsets = dense ? first + splat_word(i) : hn::Load(Words(), &draws[i]);
    hn::Store(hash_offset(offsets, key), Words(), &draws[i]);
  }
}

// The terms come by value, so that the compiler knows that no store changes them.
void perturb_range(const Walk& from, const Walk& to, NoiseTerms terms, Range range) {
  Buffer buffer;
  Draws draws{};
  const auto* signed_draws = reinterpret_cast<const std::int32_t*>(draws.data());
  for (std::int64_t begin = range.begin; begin < range.end; begin += kBlockSize) {
    const Block block = block_at(begin, range);
    const double* x = read(from, block, buffer);
    double* y = destination(to, block, buffer);
    if (!terms.noise.round) draw(to, block, terms.key, draws);
    const Lookahead<2> ahead({&from, &to}, block);
    for (int i = 0; i < block.padded(); i += kLanes) {
      ahead.fetch(i);
      const Real drawn =
          hn::PromoteTo(Reals(), hn::Load(hn::Rebind<std::int32_t, Reals>(), signed_draws + i));
      store(perturbed(load(x + i), drawn, terms), y + i);
    }
    write(to, block, y);
  }
}

void widen_range(const Walk& from, const Walk& to, Range range) {
  Buffer buffer;
  for (std::int64_t begin = range.begin; begin < range.end; begin += kBlockSize) {
    const Block block = block_at(begin, range);
    const double* x = read(from, block, buffer);
    double* y = destination(to, block, buffer);
    const Lookahead<2> ahead({&from, &to}, block);
    for (int i = 0; i < block.padded(); i += kLanes) {
      ahead.fetch(i);
      store(load(x + i), y + i);
    }
    write(to, block, y);
  }
}

void widen_spread_range(const Walk& lane, const Walk& exact, double weight, const Walk& spread, Range range) {
  std::array<Buffer, 3> buffers;
  const bool floats = is_float(lane.dtype);
  for (std::int64_t begin = range.begin; begin < range.end; begin += kBlockSize) {
    const Block block = block_at(begin, range);
    const double* a = floats ? read(lane, block, buffers[0]) : read_distances(lane, exact, block, buffers[0]);
    const double* b = read_optional(floats ? &exact : nullptr, block, buffers[1]);
    const double* before = read(spread, block, buffers[2]);
    double* after = destination(spread, block, buffers[2]);
    const Lookahead<3> ahead({&lane, &exact, &spread}, block);
    for (int i = 0; i < block.padded(); i += kLanes) {
      ahead.fetch(i);
      store(widened_spread(load(before + i), load(a + i), load(b + i), weight), after + i);
    }
    write(spread, block, after);
  }
}

}  // namespace
}  // namespace assay::numeric::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::numeric::cpu {

HWY_EXPORT(widen_range);
HWY_EXPORT(perturb_range);
HWY_EXPORT(widen_spread_range);

void widen(const Tensor& from, const Tensor& to, Queue queue) {
  const AxisOrder order = memory_order(to);
  const Walk source(from, order);
  const Walk target(to, order);
  for_each_chunk(to.size(), queue.threads, [&](Range range) {
    HWY_DYNAMIC_DISPATCH(widen_range)(source, target, range);
  });
}

void perturb(const Tensor& from, const Tensor& to, const Noise& noise, Queue queue) {
  const AxisOrder order = memory_order(to);
  const Walk source(from, order);
  const Walk target(to, order);
  const NoiseTerms terms(noise);
  for_each_chunk(to.size(), queue.threads, [&](Range range) {
    HWY_DYNAMIC_DISPATCH(perturb_range)(source, target, terms, range);
  });
}

void widen_spread(const Tensor& lane, const Tensor& exact, double weight, const Tensor& spread, Queue queue) {
  const AxisOrder order = memory_order(spread);
  const Walk lane_walk(lane, order);
  const Walk exact_walk(exact, order);
  const Walk spread_walk(spread, order);
  for_each_chunk(exact.size(), queue.threads, [&](Range range) {
    HWY_DYNAMIC_DISPATCH(widen_spread_range)(lane_walk, exact_walk, weight, spread_walk, range);
  });
}

}  // namespace assay::numeric::cpu
#endif
