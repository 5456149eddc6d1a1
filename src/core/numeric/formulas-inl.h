// The per-element arithmetic of kernels.h, written once for every processor.
//
// No include guard: it is included inside the namespace of each Highway target and of the CUDA kernels. That
// namespace supplies Real, Mask, Word, ASSAY_FORMULA and the operations on them, as SIMD vectors
// (cpu/vectors-inl.h) or as scalars (cuda/scalars.cuh). Min and Max differ between processors on NaN, so no
// result here depends on what they make of one.

ASSAY_FORMULA Mask is_finite(Real x) { return Abs(x) < splat(INFINITY); }
ASSAY_FORMULA Mask is_zero(Real x) { return x == splat(0); }
ASSAY_FORMULA Mask same_value(Real a, Real b) { return Or(a == b, And(IsNaN(a), IsNaN(b))); }
ASSAY_FORMULA Real one_if(Mask mask) { return IfThenElseZero(mask, splat(1)); }

// The power of two that the format's ulp is a fixed fraction of.
ASSAY_FORMULA Real binade(Real magnitude, const FormatTerms& format) {
  return power_of_two_below(Max(magnitude, splat(format.min_normal)));
}

ASSAY_FORMULA Real round_magnitude(Real magnitude, const FormatTerms& format) {
  const Real shift = Min(binade(magnitude, format) * splat(format.rounder), splat(0x1p1022));
  return (magnitude + shift) - shift;
}

ASSAY_FORMULA Real round_to_format(Real x, const FormatTerms& format) {
  return CopySign(round_magnitude(Abs(x), format), x);
}

// The two halves of the key enter at different stages, so one seed's draws are no reordering of another's.
ASSAY_FORMULA Word hash_offset(Word offset, std::uint64_t key) {
  Word h = (offset + splat_word(static_cast<std::uint32_t>(key))) * splat_word(0x9e3779b1U);
  h = (h ^ ShiftRight<16>(h) ^ splat_word(static_cast<std::uint32_t>(key >> 32U))) * splat_word(0x85ebca6bU);
  h = (h ^ ShiftRight<13>(h)) * splat_word(0xc2b2ae35U);
  return h ^ ShiftRight<16>(h);
}

// `draw` is hash_offset's result, read as a signed integer.
ASSAY_FORMULA Real add_noise(Real x, Real draw, const NoiseTerms& terms) {
  const Noise& noise = terms.noise;
  const Real push = MulAdd(draw, splat(terms.push_per_draw), splat(terms.push_at_zero));
  const Real inherited = MulAdd(splat(noise.relative), Abs(x), splat(noise.absolute));
  const Real reach = MulAdd(splat(terms.reach_per_binade), binade(Abs(x), terms.format), inherited);
  Real y = MulAdd(push, reach, x);
  if (terms.keep_sign) {
    const Real magnitude = Max(y * CopySign(splat(1), x), splat(0));
    y = CopySign(IfThenElseZero(Abs(x) > splat(0), magnitude), x);
  }
  if (noise.keep_exact) y = IfThenElse(round_magnitude(Abs(x), terms.format) == Abs(x), x, y);
  return y;
}

ASSAY_FORMULA Real perturbed(Real x, Real draw, const NoiseTerms& terms) {
  const Real y = terms.noise.round ? round_to_format(x, terms.format) : add_noise(x, draw, terms);
  // Asking x rather than y lets the processor run ahead.
  if (all_of(Abs(x) < splat(terms.far_from_overflow))) return y;
  const Mask in_range = Abs(y) < splat(terms.format.overflow);
  return IfThenElse(is_finite(x), IfThenElse(in_range, y, CopySign(splat(INFINITY), y)), x);
}

ASSAY_FORMULA Real widened_spread(Real spread, Real lane, Real exact, double weight) {
  const Real gap = Abs(lane - exact);
  const Real distance = IfThenElse(is_finite(gap), gap * splat(weight), splat(INFINITY));
  return IfThenElse(AndNot(same_value(lane, exact), distance > spread), distance, spread);
}

// The two terms of an element's own deviation.
ASSAY_FORMULA Real rounding_deviation(Real exact, const EnvelopeTerms& terms) {
  return binade(Abs(exact), terms.format) * splat(terms.deviation_per_binade);
}

ASSAY_FORMULA Real inherited_deviation(Real exact, const EnvelopeTerms& terms) {
  return MulAdd(splat(terms.envelope.relative), Abs(exact), splat(terms.envelope.absolute));
}

ASSAY_FORMULA Real sum_of_squares(Real a, Real b, Real c, Real d) {
  return MulAdd(a, a, MulAdd(b, b, MulAdd(c, c, d * d)));
}

// 1 / sigma. The terms are scaled before they are squared, which would otherwise overflow or vanish for
// float64 results. `floor` is at least kSmallestSigma.
ASSAY_FORMULA Real inverse_sigma(Real exact, Real spread, Real floor, const EnvelopeTerms& terms) {
  const Real rounding = rounding_deviation(exact, terms);
  const Real inherited = inherited_deviation(exact, terms);
  const Real scale = scale_to_small(Max(Max(rounding, inherited), Max(spread, floor)));
  return scale *
         inverse_root(sum_of_squares(rounding * scale, inherited * scale, spread * scale, floor * scale));
}

// sqrt(own^2 + spread^2) for an element of the floor's sample, and 0 for one that is left out.
ASSAY_FORMULA Real sampled_deviation(Real exact, Real spread, const EnvelopeTerms& terms) {
  const Mask informative = Not(And(is_zero(exact), is_zero(spread)));
  const Real deviation = splat(1) / inverse_sigma(exact, spread, splat(kSmallestSigma), terms);
  return IfThenElseZero(And(informative, And(is_finite(exact), is_finite(spread))), deviation);
}

// The error that does not count as bias.
ASSAY_FORMULA Real slack_of(Real exact, const EnvelopeTerms& terms) {
  return MulAdd(binade(Abs(exact), terms.format), splat(terms.slack_per_binade),
                MulAdd(Abs(exact), splat(terms.relative_slack), splat(terms.absolute_slack)));
}

// Sums, in the making. `judged` is what is not skipped.
struct Tally {
  Real skipped;
  Real mismatches;
  Real nonzero;
  Real squares;
  Real worst;
  Real outliers;
  Real gain;
  Real offset;
};

ASSAY_FORMULA Tally empty_tally() {
  const Real zero = splat(0);
  return {zero, zero, zero, zero, zero, zero, zero, zero};
}

// The tally_* functions return the elements' |z|, or infinity for a mismatch.
ASSAY_FORMULA Real tally_exceptions(Mask skipped, Mask agrees, Tally& tally) {
  const Mask mismatch = Not(Or(skipped, agrees));
  tally.skipped = tally.skipped + one_if(skipped);
  tally.mismatches = tally.mismatches + one_if(mismatch);
  return IfThenElseZero(mismatch, splat(INFINITY));
}

ASSAY_FORMULA Real tally_integer(Real distance, Real spread, Tally& tally) {
  const Mask equal = is_zero(distance);
  return tally_exceptions(Not(And(is_finite(spread), Or(equal, is_zero(spread)))), equal, tally);
}

ASSAY_FORMULA Real tally_finite(Real observed, Real exact, Real per_sigma, const EnvelopeTerms& terms,
                                Tally& tally) {
  const Real error = observed - exact;
  const Real z = Min(Abs(error) * per_sigma, splat(kLargestScore));
  tally.squares = MulAdd(z, z, tally.squares);
  tally.worst = Max(tally.worst, z);
  tally.outliers = tally.outliers + one_if(z > splat(terms.envelope.outlier));

  const Real excess = Max(Abs(error) - slack_of(exact, terms), splat(0));
  const Real bias = CopySign(Min(excess * per_sigma, splat(terms.envelope.clip)), error);
  const Real counts = one_if(Abs(exact) > splat(0));
  tally.nonzero = tally.nonzero + counts;
  tally.gain = MulAdd(bias, CopySign(counts, exact), tally.gain);
  tally.offset = MulAdd(bias, counts, tally.offset);
  return z;
}

// `per_sigma` is the elements' inverse_sigma.
ASSAY_FORMULA Real tally_float(Real observed, Real exact, Real spread, Real per_sigma,
                               const EnvelopeTerms& terms, Tally& tally) {
  Real penalty = splat(0);
  if (!all_of(is_finite(observed - exact + spread))) {
    const Mask near_max = (splat(terms.format.max) - Abs(exact)) * per_sigma < splat(terms.envelope.outlier);
    const Mask overflowed = And(And(is_finite(exact), near_max), observed * exact == splat(INFINITY));
    const Mask finite = And(is_finite(spread), And(is_finite(observed), is_finite(exact)));
    penalty = tally_exceptions(Not(is_finite(spread)),
                               Or(Or(finite, overflowed), same_value(observed, exact)), tally);
    // Three zeros add nothing to the remaining sums.
    observed = IfThenElseZero(finite, observed);
    exact = IfThenElseZero(finite, exact);
    per_sigma = IfThenElseZero(finite, per_sigma);
  }
  return penalty + tally_finite(observed, exact, per_sigma, terms, tally);
}
