#include "core/upstream_rule/rule.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "core/numeric/processors.h"
#include "core/upstream_rule/statistics.h"

namespace assay::upstream_rule {
namespace {

using numeric::DType;
using numeric::Tensor;

// Why a tensor fails, or nothing if it passes.
using Objection = std::optional<std::string>;

std::string shape_text(const Tensor& tensor) {
  return fmt::format("[{}]", fmt::join(tensor.shape.begin(), tensor.shape.begin() + tensor.rank, ", "));
}

// Stretches `tensor` along the axes where `other` is longer. False if the shapes do not broadcast.
bool broadcast(Tensor& tensor, const Tensor& other) {
  const int added = std::max(0, other.rank - tensor.rank);
  for (auto* values : {&tensor.shape, &tensor.strides}) {
    std::shift_right(values->begin(), values->end(), added);
    std::fill_n(values->begin(), added, 1);
  }
  tensor.rank += added;
  for (int axis = 0; axis < other.rank; ++axis) {
    const int own = axis + tensor.rank - other.rank;
    if (other.shape[axis] == 1 || other.shape[axis] == tensor.shape[own]) continue;
    if (tensor.shape[own] != 1) return false;
    tensor.shape[own] = other.shape[axis];
    tensor.strides[own] = 0;
  }
  return true;
}

// Without a float64 result, the harness lets eager's stand in for it.
const Tensor& fp64_of(const Compared& tensor) { return tensor.fp64 ? *tensor.fp64 : tensor.eager; }

std::optional<Operands> operands_of(const Compared& tensor, const UpstreamRule& rule) {
  const DType dtype = tensor.eager.dtype;
  const DType arithmetic = rule.cosine || !is_float(dtype) ? DType::kFloat32 : dtype;
  Operands operands{tensor.eager,
                    tensor.compiled,
                    fp64_of(tensor),
                    {rule.tolerance, numeric::FormatTerms(format_of(arithmetic))}};
  if (dtype != tensor.compiled.dtype || !broadcast(operands.eager, operands.compiled) ||
      !broadcast(operands.eager, operands.fp64)) {
    return std::nullopt;
  }
  for (Tensor* other : {&operands.compiled, &operands.fp64}) {
    broadcast(*other, operands.eager);
    require_alike(*other, operands.eager);
  }
  return operands;
}

std::string why_incomparable(const Compared& tensor) {
  if (tensor.eager.dtype != tensor.compiled.dtype) {
    return fmt::format("dtype mismatch torch.{}, torch.{}", name_of(tensor.eager.dtype),
                       name_of(tensor.compiled.dtype));
  }
  return fmt::format("shape mismatch: eager {}, compiled {}, fp64 {}", shape_text(tensor.eager),
                     shape_text(tensor.compiled), shape_text(fp64_of(tensor)));
}

std::vector<Statistics> measure(const std::vector<Operands>& list, numeric::Queue queue) {
  std::vector<Statistics> results(list.size());
  std::vector<Operands> on_gpu;
  std::vector<Statistics*> gpu_results;
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Tensor& eager = list[i].eager;
    if (eager.size() == 0) continue;
    if (eager.cuda_device < 0) {
      results[i] = measure_on_cpu(list[i], queue);
      continue;
    }
    on_gpu.push_back(list[i]);
    gpu_results.push_back(&results[i]);
    if (eager.cuda_device != on_gpu.front().eager.cuda_device)
      throw std::invalid_argument("tensors on two GPUs");
  }
  if constexpr (numeric::kWithCuda) {
    const std::vector<Statistics> measured = measure_on_cuda(on_gpu, queue);
    for (std::size_t i = 0; i < measured.size(); ++i) *gpu_results[i] = measured[i];
  }
  return results;
}

Objection judge_mask(const Statistics& found, const UpstreamRule& rule) {
  if (rule.iou_threshold == 0) {
    return found[kNotClose] == 0 ? Objection() : "Accuracy failed: uint8 tensor did not match";
  }
  const double both = found[kProducts];
  const double either = found[kEagerSquares] + found[kCompiledSquares] - both;
  const float iou = static_cast<float>(both) / static_cast<float>(either);
  if (either == 0 || iou >= rule.iou_threshold) return std::nullopt;
  return fmt::format("IoU accuracy failed: {:.4f} < {:.2f} (intersection={}, union={})", iou,
                     rule.iou_threshold, both, either);
}

Objection judge_cosine(const Statistics& found) {
  constexpr double kSmallestNorm = 1e-6;
  constexpr double kLeastSimilarity = 0.99;
  const auto norm = [&](Statistic squares) { return std::max(std::sqrt(found[squares]), kSmallestNorm); };
  const double similarity = found[kProducts] / (norm(kEagerSquares) * norm(kCompiledSquares));
  if (found[kNotClose] == 0 || similarity >= kLeastSimilarity) return std::nullopt;
  return fmt::format("Similarity score={}", similarity);
}

double multiplier_for(const Compared& tensor, const UpstreamRule& rule, bool folded_convolution) {
  const Tensor& eager = tensor.eager;
  const std::int64_t size = fp64_of(tensor).size();
  if (folded_convolution || (rule.larger_multiplier && size <= 10)) return 10;
  if (rule.larger_multiplier && size <= 500) return 8;
  const bool one_by_one = eager.rank == 4 && eager.shape[2] == 1 && eager.shape[3] == 1;
  const bool half = eager.dtype == DType::kFloat16 || eager.dtype == DType::kBFloat16;
  return size < 1000 || one_by_one || rule.tolerance >= 0.02 || half ? 3 : 2;
}

Objection judge_errors(const Compared& tensor, std::int64_t size, const Statistics& found,
                       const UpstreamRule& rule, double multiplier) {
  if (found[kNotClose] == 0 && (rule.equal_nan || found[kBothNan] == 0)) return std::nullopt;
  const DType exact = fp64_of(tensor).dtype;
  if (exact != DType::kFloat64 && !(tensor.any_float_is_fp64 && is_float(exact))) {
    return fmt::format("Accuracy failed: allclose not within tol={}", rule.tolerance);
  }
  if (found[kEagerNans] > 0 && found[kNotLooselyClose] == 0) return std::nullopt;
  const double eager_error = std::sqrt(found[kEagerError] / static_cast<double>(size));
  const double compiled_error = std::sqrt(found[kCompiledError] / static_cast<double>(size));
  if (compiled_error <= multiplier * eager_error + rule.tolerance / 10) return std::nullopt;
  if (rule.equal_nan && std::isnan(eager_error) && std::isnan(compiled_error)) return std::nullopt;
  // abs() only keeps a NaN from printing with a sign.
  return fmt::format(
      "RMSE (res-fp64): {:.5f}, (ref-fp64): {:.5f} and shape=torch.Size({}). res.dtype: torch.{}, "
      "multiplier: {:f}, tol: {:f}, use_larger_multiplier_for_smaller_tensor: {:d}",
      std::abs(compiled_error), std::abs(eager_error), shape_text(tensor.compiled),
      name_of(tensor.compiled.dtype), multiplier, rule.tolerance, rule.larger_multiplier);
}

}  // namespace

std::optional<Failure> first_failure(std::span<const Compared> tensors, const UpstreamRule& rule,
                                     bool folded_convolution, numeric::Queue queue) {
  std::vector<Operands> comparable;
  for (const Compared& tensor : tensors) {
    const std::optional<Operands> operands = operands_of(tensor, rule);
    if (!operands) break;
    comparable.push_back(*operands);
  }
  const std::vector<Statistics> found = measure(comparable, queue);
  const auto judge = [&](std::size_t i) -> Objection {
    if (i == comparable.size()) return why_incomparable(tensors[i]);
    if (tensors[i].eager.dtype == DType::kBool) return judge_mask(found[i], rule);
    if (rule.cosine) return judge_cosine(found[i]);
    const double multiplier = multiplier_for(tensors[i], rule, folded_convolution);
    return judge_errors(tensors[i], comparable[i].eager.size(), found[i], rule, multiplier);
  };
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (const Objection objection = judge(i)) return Failure{tensors[i].name, *objection};
  }
  return std::nullopt;
}

}  // namespace assay::upstream_rule
