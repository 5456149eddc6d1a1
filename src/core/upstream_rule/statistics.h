// Everything that the rule needs to know about a tensor, gathered in one pass.
#pragma once

#include <span>
#include <vector>

#include "core/numeric/terms.h"

namespace assay::upstream_rule {

// Sums over the elements of eager's result e, the compiled result c and the float64 result g.
enum Statistic {
  kNotClose,         // e and c fail torch.isclose, and are not both NaN
  kBothNan,          // e and c
  kEagerNans,        // e
  kNotLooselyClose,  // g and c fail torch.isclose at kLooseTolerance, or either is NaN
  kEagerError,       // (g - e)^2
  kCompiledError,    // (g - c)^2
  kProducts,         // e * c
  kEagerSquares,     // e^2
  kCompiledSquares,  // c^2
  kStatisticCount,
};

inline constexpr double kLooseTolerance = 0.04;

struct Statistics {
  double operator[](Statistic which) const { return sums[which]; }

  double sums[kStatisticCount] = {};  // NOLINT(*-avoid-c-arrays): CUDA kernels write it
};

struct Closeness {
  double tolerance;
  numeric::FormatTerms format;  // the arithmetic that PyTorch would compare in
};

// Three tensors of one shape and device, with at least one element.
struct Operands {
  numeric::Tensor eager;
  numeric::Tensor compiled;
  numeric::Tensor fp64;
  Closeness closeness;
};

Statistics measure_on_cpu(const Operands& operands, numeric::Queue queue);

// Defined only in a build with CUDA. Waits for the stream.
std::vector<Statistics> measure_on_cuda(std::span<const Operands> list, numeric::Queue queue);

}  // namespace assay::upstream_rule
