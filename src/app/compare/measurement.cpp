#include "app/compare/measurement.h"

#include <algorithm>
#include <cmath>

#include "core/judge/gates.h"

namespace assay::compare {
namespace {

using numeric::Tensor;

constexpr std::int64_t kSlabElements = std::int64_t{1} << 22;

Tensor narrowed(Tensor tensor, int axis, std::int64_t begin, std::int64_t count) {
  tensor.data = static_cast<char*>(tensor.data) + begin * tensor.strides[axis] * size_of(tensor.dtype);
  tensor.shape[axis] = count;
  return tensor;
}

Triple narrowed(const Triple& tensors, int axis, std::int64_t begin, std::int64_t count) {
  Triple part{narrowed(tensors.got, axis, begin, count), narrowed(tensors.reference, axis, begin, count)};
  if (tensors.baseline) part.baseline = narrowed(*tensors.baseline, axis, begin, count);
  return part;
}

// A row-major float64 tensor of zeros, in `storage`.
Tensor zeros_like(Tensor tensor, std::vector<double>& storage) {
  storage.assign(tensor.size(), 0);
  tensor.data = storage.data();
  tensor.dtype = numeric::DType::kFloat64;
  std::int64_t stride = 1;
  for (int axis = tensor.rank - 1; axis >= 0; stride *= tensor.shape[axis--]) tensor.strides[axis] = stride;
  return tensor;
}

double element_at(Tensor tensor, const std::vector<std::int64_t>& index) {
  for (int axis = 0; axis < tensor.rank; ++axis) tensor = narrowed(tensor, axis, index[axis], 1);
  std::vector<double> value;
  numeric::widen(tensor, zeros_like(tensor, value), {});
  return value[0];
}

class SlabScorer {
 public:
  SlabScorer(const Triple& whole, const numeric::Envelope& envelope, numeric::Queue queue)
      : whole_(whole), envelope_(envelope), queue_(queue) {
    const auto dtype = whole.got.dtype;
    mixed_integers_ = !is_float(dtype) &&
                      (whole.reference.dtype != dtype || (whole.baseline && whole.baseline->dtype != dtype));
  }

  // Halves the outermost axis until the parts are small enough. `first` is a part's row-major position.
  void score(const Triple& part, std::int64_t first) {
    const Tensor& got = part.got;
    if (got.size() <= kSlabElements) return score_slab(part, first);
    int axis = 0;
    while (got.shape[axis] == 1) ++axis;
    const std::int64_t half = got.shape[axis] / 2;
    const Triple front = narrowed(part, axis, 0, half);
    score(front, first);
    score(narrowed(part, axis, half, got.shape[axis] - half), first + front.got.size());
  }

  Measurement result;

 private:
  Tensor widened(const Tensor& tensor, std::vector<double>& storage) const {
    if (tensor.dtype == numeric::DType::kFloat64) return tensor;
    Tensor wide = zeros_like(tensor, storage);
    numeric::widen(tensor, wide, queue_);
    // Integers of different widths are equal just when their float64 bits are.
    if (mixed_integers_) wide.dtype = numeric::DType::kInt64;
    return wide;
  }

  void score_slab(Triple slab, std::int64_t first) {
    if (is_float(slab.got.dtype) || mixed_integers_) slab.reference = widened(slab.reference, reference_);
    if (mixed_integers_) slab.got = widened(slab.got, got_);
    std::optional<Tensor> spread;
    if (slab.baseline) {
      const Tensor baseline = mixed_integers_ ? widened(*slab.baseline, baseline_) : *slab.baseline;
      spread = zeros_like(baseline, spread_);
      numeric::widen_spread(baseline, slab.reference, 1, *spread, queue_);
      numeric::score(baseline, slab.reference, &*spread, envelope_, &result.baseline, queue_);
    }
    const Tensor* lanes = spread ? &*spread : nullptr;
    numeric::score(slab.got, slab.reference, lanes, envelope_, &result.got, queue_);

    const double worst = result.got.mismatches > 0 ? INFINITY : result.got.worst;
    if (worst <= located_) return;
    located_ = worst;
    numeric::score_elements(slab.got, slab.reference, lanes, envelope_, zeros_like(slab.got, scores_));
    note_worst(first + (std::ranges::max_element(scores_) - scores_.begin()));
  }

  void note_worst(std::int64_t position) {
    std::vector<std::int64_t> index(whole_.got.rank);
    for (int axis = whole_.got.rank - 1; axis >= 0; position /= whole_.got.shape[axis--]) {
      index[axis] = position % whole_.got.shape[axis];
    }
    result.worst = {index, element_at(whole_.got, index), element_at(whole_.reference, index)};
  }

  const Triple& whole_;
  const numeric::Envelope& envelope_;
  numeric::Queue queue_;
  bool mixed_integers_ = false;
  double located_ = judge::kRmsGate;  // the score of the element in result.worst, or the least worth finding
  std::vector<double> got_, reference_, baseline_, spread_, scores_;
};

}  // namespace

Measurement measure(const Triple& tensors, const numeric::Envelope& envelope, numeric::Queue queue) {
  SlabScorer scorer(tensors, envelope, queue);
  scorer.score(tensors, 0);
  return scorer.result;
}

}  // namespace assay::compare
