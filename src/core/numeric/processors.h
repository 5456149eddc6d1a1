// What each processor implements of kernels.h. The arguments are already checked, and no tensor is empty.
#pragma once

#include "core/numeric/kernels.h"

namespace assay::numeric {

struct ScoreInputs {
  const Tensor& observed;
  const Tensor& exact;
  const Tensor* spread;
  const Envelope& envelope;
};

namespace cpu {

void widen(const Tensor& from, const Tensor& to, Queue queue);
void perturb(const Tensor& from, const Tensor& to, const Noise& noise, Queue queue);
void widen_spread(const Tensor& lane, const Tensor& exact, double weight, const Tensor& spread, Queue queue);
void score(const ScoreInputs& inputs, Sums* sums, Queue queue);
void score_elements(const ScoreInputs& inputs, const Tensor& scores);
double floor_for(const ScoreInputs& inputs);

}  // namespace cpu

// Defined only where kWithCuda is true.
namespace cuda {

void widen(const Tensor& from, const Tensor& to, Queue queue);
void perturb(const Tensor& from, const Tensor& to, const Noise& noise, Queue queue);
void widen_spread(const Tensor& lane, const Tensor& exact, double weight, const Tensor& spread, Queue queue);
void score(const ScoreInputs& inputs, Sums* sums, Queue queue);

}  // namespace cuda

inline constexpr bool kWithCuda = ASSAY_WITH_CUDA != 0;

// Throws std::invalid_argument unless the tensors have one shape and one device that this build can use.
void require_alike(const Tensor& a, const Tensor& b);

}  // namespace assay::numeric
