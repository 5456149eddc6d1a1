// The fused single-pass kernels behind every check. They hold arithmetic and no policy: how much noise is
// due and what score is too high are decided in core/judge.
//
// The tensors of one call have one shape and one device, and any strides (0 included, for inputs).
// A call that breaks these rules, or those on dtypes below, throws std::invalid_argument.
// Below, half_ulp(x) is half the spacing of the format's values around x, and constant under min_normal.
#pragma once

#include <cstdint>

#include "core/numeric/tensor.h"

namespace assay::numeric {

// Simulated rounding. With u drawn uniformly from (-1, 1) by hashing `seed` and the element's offset in `to`:
//
//   y = x + amplitude * u * (ulps * half_ulp(x) + relative * |x| + absolute)
//
// While `absolute` is 0, zeros stay as they are and y stops at zero rather than change sign. NaN and
// infinity pass through, and a |y| that the format would round to infinity becomes infinite.
struct Noise {
  Format format;
  double ulps = 0;
  double relative = 0;
  double absolute = 0;
  double amplitude = 1;     // negate it for the mirror image of the same draws
  bool keep_exact = false;  // leave values that the format holds exactly as they are
  bool round = false;       // draw nothing: y is x truly rounded to the format, ties to even
  std::uint64_t seed = 0;
};

// Any dtype to float64.
void widen(const Tensor& from, const Tensor& to, Queue queue);

// Any dtype to float64, with noise. `from` and `to` may be the same tensor.
void perturb(const Tensor& from, const Tensor& to, const Noise& noise, Queue queue);

// spread = max(spread, weight * |lane - exact|), where `spread` is float64 and the other two have dtypes
// as in `score`. Equal infinities and two NaNs differ by 0; any other pair that is not finite differs by
// infinity.
void widen_spread(const Tensor& lane, const Tensor& exact, double weight, const Tensor& spread, Queue queue);

// What a sound float result may be off by. For an exact value r, the standard deviation is given by
//
//   own^2   = (ulps * half_ulp(r))^2 / 3 + (relative * |r| + absolute)^2
//   floor^2 = the mean of own^2 + spread^2 over a sample of the elements
//   sigma^2 = own^2 + spread^2 + floor^2
//
// The sample is about a thousand elements spread over the tensor, the same ones on every path. It leaves out
// zeros with no spread, anything not finite, and, unless nothing else is left, |r| >= `sentinel`.
// So that no sum overflows, sigma is at least 2^-1000 and a |z| beyond 1e100 counts as 1e100.
struct Envelope {
  Format format;
  double ulps = 1;
  double relative = 0;
  double absolute = 0;
  double sentinel = 0;
  double slack = 0;    // see Sums::gain
  double clip = 0;     // see Sums::gain
  double outlier = 0;  // see Sums::outliers
  double floor = 0;    // if not 0, in place of the sample's: that of a tensor of which this is a part
};

// With z = (observed - r) / sigma, and z = 0 where observed == r. All doubles, so that a row of a float64
// tensor can hold one. Kernels add to the sums (and raise `worst`), so the caller starts them at zero.
//
// An element with infinite spread is `skipped`. Otherwise, where r or observed is not finite, or they are
// integers, the element is judged with z = 0, and is a mismatch unless one of these holds:
//   - the two are equal, or both NaN;
//   - observed is an infinity of r's sign, and |r| + outlier * sigma is beyond the format's max;
//   - they are integers and the spread is not 0 (then it is `skipped` if they differ).
struct Sums {
  double judged = 0;
  double skipped = 0;
  double mismatches = 0;
  double nonzero = 0;   // judged finite floats with r != 0
  double squares = 0;   // of z
  double worst = 0;     // the largest |z|
  double outliers = 0;  // elements with |z| > outlier
  // Bias counts only error that one correct rounding cannot cause. Over the `nonzero` elements:
  //   excess = max(0, |observed - r| - slack * (relative * |r| + absolute) - (slack > 0 ? half_ulp(r) : 0))
  //   b      = sign(observed - r) * min(clip, excess / sigma)
  double gain = 0;    // sum of b * sign(r)
  double offset = 0;  // sum of b

  // Takes in another part of the same tensor.
  void add(const Sums& part);
};

// `observed` has any dtype; `exact` is float64 for a float and of the same dtype otherwise. `spread` may be
// null. `sums` lies on the tensors' device.
void score(const Tensor& observed, const Tensor& exact, const Tensor* spread, const Envelope& envelope,
           Sums* sums, Queue queue);

// Writes each element's |z| to the float64 tensor `scores`: infinity for a mismatch, 0 if skipped. Host only.
void score_elements(const Tensor& observed, const Tensor& exact, const Tensor* spread,
                    const Envelope& envelope, const Tensor& scores);

// The floor that `score` would use for float results. Host only.
double floor_of(const Tensor& exact, const Tensor& spread, const Envelope& envelope);

bool built_with_cuda();

}  // namespace assay::numeric
