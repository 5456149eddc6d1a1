// The per-element arithmetic of statistics.h. No include guard: it follows numeric/formulas-inl.h into the
// namespace of each processor.

// As torch.isclose, which rounds every step to the operands' format.
ASSAY_FORMULA Mask is_close(Real a, Real b, double tolerance, const numeric::FormatTerms& format) {
  const Real allowed = MulAdd(Abs(b), splat(tolerance), splat(tolerance));
  // Rounding moves each side by an ulp or two, so away from the limit it cannot change the answer.
  const Real blur = (allowed + splat(format.min_normal)) * splat(8 * format.half_ulp_of_one);
  if (all_of(Abs(Abs(a - b) - allowed) > blur)) return Abs(a - b) < allowed;

  const Real gap = round_magnitude(Abs(a - b), format);
  const Real relative = round_magnitude(Abs(b) * splat(tolerance), format);
  return Or(a == b, And(is_finite(gap), gap <= round_magnitude(relative + splat(tolerance), format)));
}

struct RunningStatistics {
  Real sums[kStatisticCount];  // NOLINT(*-avoid-c-arrays): std::array is not available to CUDA kernels
};

ASSAY_FORMULA RunningStatistics no_statistics() {
  RunningStatistics running;
  for (Real& sum : running.sums) sum = splat(0);
  return running;
}

// Three zeros add nothing.
ASSAY_FORMULA void observe(Real e, Real c, Real g, const Closeness& closeness, RunningStatistics& running) {
  const auto count = [&](Statistic which, Mask mask) {
    running.sums[which] = running.sums[which] + one_if(mask);
  };
  const auto add = [&](Statistic which, Real a, Real b) {
    running.sums[which] = MulAdd(a, b, running.sums[which]);
  };
  const Mask both_nan = And(IsNaN(e), IsNaN(c));
  count(kNotClose, Not(Or(both_nan, is_close(e, c, closeness.tolerance, closeness.format))));
  count(kBothNan, both_nan);
  count(kEagerNans, IsNaN(e));
  count(kNotLooselyClose,
        Not(is_close(round_to_format(g, closeness.format), c, kLooseTolerance, closeness.format)));
  add(kEagerError, g - e, g - e);
  add(kCompiledError, g - c, g - c);
  add(kProducts, e, c);
  add(kEagerSquares, e, e);
  add(kCompiledSquares, c, c);
}
