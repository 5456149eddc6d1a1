#include "core/judge/error_model.h"

#include <algorithm>
#include <cmath>

#include "core/judge/gates.h"

namespace assay::judge {
namespace {

using numeric::DType;
using numeric::Noise;

// The unit roundoff of the accumulator. Lanes are fp64 too, so an fp64 program gets room for their own error.
constexpr double kUnit32 = 0x1p-24;
constexpr double kUnit64 = 0x1p-46;

// Bounds, in units of the accumulator's roundoff.
constexpr double kRoundedUnits = 2;  // contraction, reassociation, division by a reciprocal
constexpr double kFunctionUnits = 8;
constexpr double kArgumentUnits = 2;
constexpr double kCancellingUnits = 8;
constexpr double kTermsPerTruncatedUnit = 8;  // tensor cores cut each term two bits below the sum's last
constexpr double kTermsPerDriftUnit = 32;
constexpr double kMaxDriftUnits = 8192;

// The caps of the weaker arithmetics.
constexpr double kPartialSumUlps = 6;
constexpr double kIntermediateUlps = 2;
constexpr double kCoordinateUnits = 8;  // per element of the longest axis
constexpr double kTransformFactor = 32;
// Hopper's fp8 tensor cores keep 13 fraction bits, and a value is on average 1.39 times its power of two.
constexpr double kFastAccumulatorStep = 0x1p-13 / 1.39;
constexpr std::int64_t kTermsBeforePromotion = 128;
// A weight's one rounding is shared between the floats that it is multiplied by: a scale and an activation.
constexpr double kNarrowWeightUlps = 0.75;

constexpr double kTf32HalfUlp = 0x1p-11;
constexpr numeric::Format kSmallWholeNumbers{12, 2048, HUGE_VAL};  // its values are 1 apart up to 4,096
constexpr double kMaskSentinel = 8192;  // larger values are mostly stand-ins for minus infinity
constexpr double kRewriteRelative = 0x1p-26;
constexpr double kRewriteAbsolute = 0x1p-40;

double unit_of(DType dtype) { return dtype == DType::kFloat64 ? kUnit64 : kUnit32; }

bool is_narrow(DType dtype) { return numeric::is_float(dtype) && dtype > DType::kFloat32; }

// No kernel computes in such a dtype, and no compiler skips a cast to it.
bool is_quantised(DType dtype) { return numeric::is_float(dtype) && numeric::size_of(dtype) == 1; }

// The coarsest dtype in which an op on these two may keep a partial result.
DType storage_of(DType a, DType b) {
  return std::max(is_quantised(a) ? DType::kFloat32 : a, is_quantised(b) ? DType::kFloat32 : b);
}

bool may_use(const Lane& lane, Arithmetic weaker) { return lane.arithmetic == weaker || lane.in_program; }

bool multiplies_matrices(const OpModel& model) { return model.kind >= OpKind::kProduct; }

double result_bound(const OpModel& model, DType dtype, Hardware hardware) {
  double units = model.kind <= OpKind::kRounded ? kRoundedUnits : kFunctionUnits;
  if (model.accumulates()) units += std::sqrt(model.terms);
  if (multiplies_matrices(model) && hardware.tensor_cores && (is_narrow(dtype) || hardware.tf32)) {
    units += model.terms / kTermsPerTruncatedUnit;
  }
  return units * unit_of(dtype);
}

// The dtype whose rounding a lane simulates for a value declared as `dtype`.
DType simulated(const Lane& lane, DType dtype, bool constant) {
  return lane.arithmetic == Arithmetic::kFloat32 && is_narrow(dtype) && !constant ? DType::kFloat32 : dtype;
}

// Between two fp64 forms of a program nothing accumulates in float32: only constants were rounded, by
// folding.
bool only_folds(const Lane& lane, const Site& site) {
  return lane.arithmetic == Arithmetic::kFloat32 && !site.constant;
}

Noise blank_noise(const Lane& lane, DType dtype, std::uint64_t draw) {
  constexpr std::uint64_t kOddMixer = 0x9e3779b97f4a7c15;
  return {.format = numeric::format_of(dtype),
          .amplitude = lane.amplitude,
          .round = lane.rounded,
          .seed = (lane.seed * kOddMixer + draw) * kOddMixer};
}

double perturbed(double value, const Noise& noise) {
  const numeric::Tensor scalar{.data = &value};
  numeric::perturb(scalar, scalar, noise, {});
  return value;
}

}  // namespace

std::string_view describe(Arithmetic arithmetic) {
  switch (arithmetic) {
    case Arithmetic::kStorageIntermediates:
      return "partial results rounded to the storage dtype";
    case Arithmetic::kFloat32Coordinates:
      return "coordinates computed in float32";
    case Arithmetic::kTransformConvolution:
      return "a Winograd or FFT convolution";
    case Arithmetic::kFastAccumulation:
      return "fast accumulation, which keeps 14 bits of a sum";
    case Arithmetic::kNarrowWeights:
      return "weights dequantised to 16 bits";
    default:
      return "rounding";
  }
}

std::optional<Noise> Lane::on_input(const Site& site, DType dtype, std::uint64_t draw) const {
  const OpModel& model = site.model;
  const DType working = simulated(*this, site.working, site.constant);
  // Type promotion casts an integer or a zero-dimensional operand down to the working dtype.
  const bool is_cast_down =
      is_narrow(working) ? !is_narrow(dtype) : working == DType::kFloat32 && !numeric::is_float(dtype);
  const bool demoted = !model.accumulates() && is_cast_down;
  if (exact() || model.kind == OpKind::kRanking || dtype == DType::kFloat4Pair) return std::nullopt;
  if (!demoted && (rounded || !numeric::is_float(dtype))) return std::nullopt;

  Noise noise = blank_noise(*this, demoted ? working : simulated(*this, dtype, site.constant), draw);
  if (demoted) {
    noise.ulps = 1;
    noise.keep_exact = true;
    return noise;
  }
  if (only_folds(*this, site)) return std::nullopt;
  if (model.kind == OpKind::kFunction) noise.relative = kArgumentUnits * unit_of(dtype);
  if (model.accumulates()) noise.relative = (kArgumentUnits + std::sqrt(model.terms)) * unit_of(dtype);
  if (model.drifts)
    noise.relative += std::min(model.terms / kTermsPerDriftUnit, kMaxDriftUnits) * unit_of(dtype);
  if (model.kind == OpKind::kAttention) noise.ulps = 1;
  if (model.factors == semantics::Factors::kIntegerWeights && may_use(*this, Arithmetic::kNarrowWeights)) {
    noise.ulps = kNarrowWeightUlps;
  }
  if (multiplies_matrices(model) && hardware.tf32 && dtype == DType::kFloat32) {
    noise.relative += 2 * kTf32HalfUlp;
  }

  if (arithmetic == Arithmetic::kStorageIntermediates && model.kind != OpKind::kMove) {
    noise.format = numeric::format_of(storage_of(dtype, working));
    noise.ulps = kIntermediateUlps;
  } else if (arithmetic == Arithmetic::kFloat32Coordinates && model.kind == OpKind::kResample) {
    noise.relative += kCoordinateUnits * model.terms * kUnit32;
  } else if (arithmetic == Arithmetic::kTransformConvolution && model.kind == OpKind::kConvolution) {
    noise.relative *= kTransformFactor;
  }
  if (noise.ulps == 0 && noise.relative == 0) return std::nullopt;
  if (model.counts && noise.ulps == 0) {
    noise.format = kSmallWholeNumbers;
    noise.keep_exact = true;
  }
  noise.format.max = HUGE_VAL;  // an input is already in range
  return noise;
}

std::optional<Noise> Lane::on_coordinates(const Site& site, DType dtype, std::uint64_t draw) const {
  std::optional<Noise> noise = on_input(site, dtype, draw);
  if (noise) noise->absolute = noise->relative + std::ldexp(noise->ulps, -noise->format.precision);
  return noise;
}

std::optional<Noise> Lane::on_output(const Site& site, DType dtype, std::uint64_t draw) const {
  const OpModel& model = site.model;
  if (exact() || model.kind <= OpKind::kRanking || dtype == DType::kFloat4Pair) return std::nullopt;
  Noise noise = blank_noise(*this, simulated(*this, dtype, site.constant), draw);
  noise.ulps = 1;
  noise.relative =
      only_folds(*this, site) ? kRoundedUnits * unit_of(dtype) : result_bound(model, dtype, hardware);
  noise.absolute = model.cancels && !only_folds(*this, site) ? kCancellingUnits * unit_of(dtype) : 0;
  // Every fp64 value is exact in fp64, yet an fp64 program rounds too.
  noise.keep_exact = !model.cancels;
  if (dtype == DType::kFloat64 && !rounded) {
    noise.format = {numeric::format_of(DType::kFloat32).precision, noise.format.min_normal, noise.format.max};
    noise.ulps = 0;
  }
  // Scales put the largest value at the very end of the range, where noise would overflow and rounding does
  // not.
  if (is_quantised(dtype) && !rounded) noise.format.max = HUGE_VAL;
  if (arithmetic == Arithmetic::kStorageIntermediates && !is_quantised(dtype)) {
    noise.ulps = model.accumulates() ? kPartialSumUlps : kIntermediateUlps;
    if (numeric::is_float(site.working))
      noise.format.precision = numeric::format_of(storage_of(dtype, site.working)).precision;
  }
  return noise;
}

std::optional<Noise> Lane::on_stored(DType dtype, std::uint64_t draw) const {
  if (amplitude == 0 || is_quantised(dtype)) return std::nullopt;
  Noise noise = blank_noise(*this, dtype, draw);
  noise.ulps = 1;
  noise.relative = kRoundedUnits * unit_of(dtype);
  noise.format.max = HUGE_VAL;
  return noise;
}

double Lane::shared_rounding(DType dtype, std::uint64_t draw) const {
  constexpr double kSharedPart = 0.25;
  const std::optional<Noise> noise = on_stored(dtype, draw);
  return noise ? kSharedPart * (perturbed(1, *noise) - 1) : 0;
}

double Lane::on_mean(DType dtype) const {
  if (arithmetic == Arithmetic::kFloat32) return 0;
  const bool is_stored = arithmetic == Arithmetic::kStorageIntermediates && is_narrow(dtype);
  return amplitude *
         (is_stored ? std::ldexp(1, -numeric::format_of(dtype).precision) : kArgumentUnits * unit_of(dtype));
}

double Lane::on_scalar(const Site& site, double value, std::uint64_t draw) const {
  // Only elementwise ops take a scalar as an operand. Elsewhere it is a setting, such as a scale factor,
  // or a loss's threshold, which only a kernel that computes in its storage dtype rounds.
  const bool in_storage = arithmetic == Arithmetic::kStorageIntermediates && site.model.kind <= OpKind::kSum;
  if (exact() || (site.model.accumulates() && !in_storage)) return value;
  const DType accumulator = site.working == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  // Some kernels cast the scalar to the working dtype, and comparisons always do.
  Noise noise = blank_noise(*this,
                            rounded || in_storage
                                ? simulated(*this, site.working, site.constant || site.model.stores_number)
                                : accumulator,
                            draw);
  noise.ulps = 1;
  noise.keep_exact = true;
  const double result = perturbed(value, noise);
  return std::isfinite(result) ? result : value;
}

std::optional<Accumulator> Lane::accumulator(std::int64_t terms, bool is_fast) const {
  if (amplitude == 0 || !may_use(*this, Arithmetic::kFastAccumulation)) return std::nullopt;
  if (!is_fast && !hardware.tensor_cores) return std::nullopt;
  return Accumulator{kFastAccumulatorStep, is_fast ? terms : std::min(terms, kTermsBeforePromotion)};
}

numeric::Envelope own_envelope(const OpModel& model, DType dtype, Hardware hardware) {
  const double bound_to_deviation = 1 / std::sqrt(3.0);
  numeric::Envelope envelope{
      .sentinel = kMaskSentinel, .slack = kRmsGate, .clip = kBiasClip, .outlier = kWorstGate};
  if (!numeric::is_float(dtype)) return envelope;
  envelope.format = numeric::format_of(dtype);
  envelope.relative = result_bound(model, dtype, hardware) * bound_to_deviation;
  // Formats with float32's range may flush subnormals to zero.
  envelope.absolute = (model.cancels ? kCancellingUnits * unit_of(dtype) * bound_to_deviation : 0) +
                      (dtype == DType::kFloat64 ? 0 : numeric::format_of(DType::kFloat32).min_normal);
  return envelope;
}

numeric::Envelope rewrite_envelope(double scale) {
  numeric::Envelope envelope = own_envelope({}, DType::kFloat64, {});
  envelope.relative = kRewriteRelative;
  envelope.absolute = kRewriteAbsolute * scale;
  return envelope;
}

}  // namespace assay::judge
