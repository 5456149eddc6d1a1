// The constants of the formulas in kernels.h, worked out once for each call.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "core/numeric/kernels.h"
#include "core/numeric/portable.h"

namespace assay::numeric {

// SplitMix64's output function.
ASSAY_PORTABLE std::uint64_t scramble(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

struct FormatTerms {
  explicit FormatTerms(const Format& format)
      : min_normal(format.min_normal),
        max(format.max),
        half_ulp_of_one(std::ldexp(1.0, -format.precision)),
        rounder(format.precision < 53 ? std::ldexp(1.0, 53 - format.precision) : 0),
        overflow(format.max + std::ldexp(half_ulp_of_one, std::ilogb(format.max))) {}

  double min_normal;
  double max;
  double half_ulp_of_one;
  double rounder;   // adding this to a value in [1, 2) pushes out the bits that the format lacks
  double overflow;  // the smallest magnitude that rounds to infinity
};

struct NoiseTerms {
  explicit NoiseTerms(const Noise& given) : noise(given), format(given.format) {
    const double amplitude = std::abs(noise.amplitude);
    const double fixed_push = amplitude * (reach_per_binade * format.min_normal + noise.absolute);
    const double growth = 1 + amplitude * (reach_per_binade + noise.relative);
    far_from_overflow = (std::fmin(format.max, DBL_MAX) / 2 - fixed_push) / growth;
  }

  Noise noise;
  FormatTerms format;
  std::uint64_t key = scramble(noise.seed);
  double push_per_draw = noise.amplitude * 0x1p-31;
  double push_at_zero = push_per_draw / 2;  // centres the draws
  double reach_per_binade = noise.ulps * format.half_ulp_of_one;
  bool keep_sign = noise.absolute == 0;
  double far_from_overflow;  // no smaller magnitude can be pushed or rounded out of range
};

struct EnvelopeTerms {
  explicit EnvelopeTerms(const Envelope& given) : envelope(given), format(given.format) {}

  Envelope envelope;
  FormatTerms format;
  double deviation_per_binade = envelope.ulps * format.half_ulp_of_one / std::sqrt(3.0);
  double slack_per_binade = envelope.slack > 0 ? format.half_ulp_of_one : 0;
  double relative_slack = envelope.slack * envelope.relative;
  double absolute_slack = envelope.slack * envelope.absolute;
};

inline constexpr double kSmallestSigma = 0x1p-1000;
inline constexpr double kLargestScore = 1e100;
inline constexpr int kSampleSize = 1024;

// The row-major position of the floor's i-th sample: one from each of kSampleSize equal stretches, at a place
// that varies, so that the sample cannot fall in step with an axis.
ASSAY_PORTABLE std::int64_t sample_position(int i, std::int64_t size) {
  if (size <= kSampleSize) return i;
  const std::int64_t begin = i * size / kSampleSize;
  const std::int64_t length = (i + 1) * size / kSampleSize - begin;
  return begin + (static_cast<std::int64_t>(scramble(i) >> 44U) * length >> 20);
}

}  // namespace assay::numeric
