#include "core/numeric/kernels.h"

#include <algorithm>
#include <stdexcept>

#include "core/numeric/processors.h"

namespace assay::numeric {
namespace {

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

void require_float64_like(const Tensor& tensor, const Tensor& model) {
  require_alike(tensor, model);
  require(tensor.dtype == DType::kFloat64, "expected a float64 tensor");
}

void require_comparable(const Tensor& observed, const Tensor& exact, const Tensor* spread) {
  require_alike(observed, exact);
  require(exact.dtype == (is_float(observed.dtype) ? DType::kFloat64 : observed.dtype),
          "exact values are float64 for a float, and of the same dtype otherwise");
  if (spread != nullptr) require_float64_like(*spread, exact);
}

}  // namespace

void require_alike(const Tensor& a, const Tensor& b) {
  require(a.rank == b.rank && std::equal(a.shape.begin(), a.shape.begin() + a.rank, b.shape.begin()),
          "the tensors of one call must have one shape");
  require(a.cuda_device == b.cuda_device, "the tensors of one call must lie on one device");
  require(kWithCuda || a.cuda_device < 0, "this build of Assay has no CUDA kernels");
}

void widen(const Tensor& from, const Tensor& to, Queue queue) {
  require_float64_like(to, from);
  if (to.size() == 0) return;
  if constexpr (kWithCuda) {
    if (to.cuda_device >= 0) return cuda::widen(from, to, queue);
  }
  cpu::widen(from, to, queue);
}

void perturb(const Tensor& from, const Tensor& to, const Noise& noise, Queue queue) {
  require_float64_like(to, from);
  if (to.size() == 0) return;
  if constexpr (kWithCuda) {
    if (to.cuda_device >= 0) return cuda::perturb(from, to, noise, queue);
  }
  cpu::perturb(from, to, noise, queue);
}

void widen_spread(const Tensor& lane, const Tensor& exact, double weight, const Tensor& spread, Queue queue) {
  require_comparable(lane, exact, &spread);
  if (exact.size() == 0) return;
  if constexpr (kWithCuda) {
    if (exact.cuda_device >= 0) return cuda::widen_spread(lane, exact, weight, spread, queue);
  }
  cpu::widen_spread(lane, exact, weight, spread, queue);
}

void score(const Tensor& observed, const Tensor& exact, const Tensor* spread, const Envelope& envelope,
           Sums* sums, Queue queue) {
  require_comparable(observed, exact, spread);
  if (exact.size() == 0) return;
  const ScoreInputs inputs{observed, exact, spread, envelope};
  if constexpr (kWithCuda) {
    if (exact.cuda_device >= 0) return cuda::score(inputs, sums, queue);
  }
  cpu::score(inputs, sums, queue);
}

void score_elements(const Tensor& observed, const Tensor& exact, const Tensor* spread,
                    const Envelope& envelope, const Tensor& scores) {
  require_comparable(observed, exact, spread);
  require_float64_like(scores, exact);
  require(exact.cuda_device < 0, "elements are scored one by one on the host only");
  if (exact.size() > 0) cpu::score_elements({observed, exact, spread, envelope}, scores);
}

double floor_of(const Tensor& exact, const Tensor& spread, const Envelope& envelope) {
  require_float64_like(exact, spread);
  require_float64_like(spread, exact);
  require(exact.cuda_device < 0 && exact.size() > 0, "a floor is worked out from some elements on the host");
  return cpu::floor_for({exact, exact, &spread, envelope});
}

void Sums::add(const Sums& part) {
  judged += part.judged;
  skipped += part.skipped;
  mismatches += part.mismatches;
  nonzero += part.nonzero;
  squares += part.squares;
  worst = std::max(worst, part.worst);
  outliers += part.outliers;
  gain += part.gain;
  offset += part.offset;
}

bool built_with_cuda() { return kWithCuda; }

}  // namespace assay::numeric
