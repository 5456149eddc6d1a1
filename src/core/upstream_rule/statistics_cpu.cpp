#include "core/numeric/cpu/blocks.h"
#include "core/numeric/cpu/targets.h"
#include "core/upstream_rule/statistics.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/upstream_rule/statistics_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace assay::upstream_rule::HWY_NAMESPACE {
namespace {

using namespace numeric;
using namespace numeric::cpu;

#include "core/numeric/cpu/vectors-inl.h"
#include "core/numeric/formulas-inl.h"
#include "core/upstream_rule/statistics-inl.h"

Statistics measure_range(const Operands& operands, Range range) {
  const AxisOrder order = memory_order(operands.fp64);
  const Walk eager(operands.eager, order);
  const Walk compiled(operands.compiled, order);
  const Walk fp64(operands.fp64, order);
  std::array<Buffer, 3> buffers;
  RunningStatistics running = no_statistics();
  for (std::int64_t begin = range.begin; begin < range.end; begin += kBlockSize) {
    const Block block = block_at(begin, range);
    const double* e = read(eager, block, buffers[0]);
    const double* c = read(compiled, block, buffers[1]);
    const double* g = read(fp64, block, buffers[2]);
    const Lookahead<3> ahead({&eager, &compiled, &fp64}, block);
    for (int i = 0; i < block.padded(); i += kLanes) {
      ahead.fetch(i);
      observe(load(e + i), load(c + i), load(g + i), operands.closeness, running);
    }
  }
  Statistics statistics;
  for (int i = 0; i < kStatisticCount; ++i) statistics.sums[i] = sum_of(running.sums[i]);
  return statistics;
}

}  // namespace
}  // namespace assay::upstream_rule::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::upstream_rule {

HWY_EXPORT(measure_range);

Statistics measure_on_cpu(const Operands& operands, numeric::Queue queue) {
  const auto measure = [&](numeric::cpu::Range range) {
    return HWY_DYNAMIC_DISPATCH(measure_range)(operands, range);
  };
  Statistics total;
  for (const Statistics& part : numeric::cpu::map_chunks(operands.eager.size(), queue.threads, measure)) {
    for (int i = 0; i < kStatisticCount; ++i) total.sums[i] += part.sums[i];
  }
  return total;
}

}  // namespace assay::upstream_rule
#endif
