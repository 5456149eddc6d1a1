// How much rounding each kind of op is allowed. docs/verdicts.md derives the figures.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/judge/op_model.h"
#include "core/numeric/kernels.h"

namespace assay::judge {

enum class Arithmetic {
  kStandard,  // float32 inside every op, rounded once to the storage dtype
  kFloat32,   // one float32 rounding an op, and constants in their own dtype: what a rewrite may change
  // The weaker arithmetics, which earn the grade `imprecise`.
  kStorageIntermediates,
  kFloat32Coordinates,
  kTransformConvolution,
  kFastAccumulation,
  kNarrowWeights,
};

// Completes "explained by ...".
std::string_view describe(Arithmetic arithmetic);

struct Hardware {
  bool tensor_cores = false;
  bool tf32 = false;
};

// One op, as a lane meets it.
struct Site {
  OpModel model;
  numeric::DType working = numeric::DType::kFloat32;  // the dtype that the op computes for
  bool constant = false;                              // it depends on no input, so a compiler may fold it
};

// A short accumulator, which cuts each term off towards zero. What that loses depends on the signs of the
// terms, so the product's reference simulates it.
struct Accumulator {
  double step = 0;       // the mean spacing of its values, relative to their size
  std::int64_t run = 0;  // the terms that it takes before it is added to a float32 total
};

// One fp64 copy of a computation: exact, truly rounded, or with simulated rounding.
struct Lane {
  Arithmetic arithmetic = Arithmetic::kStandard;
  Hardware hardware;
  double amplitude = 0;  // of the noise; a lane and its mirror image differ in sign
  bool rounded = false;
  std::uint64_t seed = 0;
  double weight = 0;  // of this lane's distance from the exact one, in the spread
  // A whole program gets no second trial, so its lanes use the arithmetics of quantised kernels at once.
  bool in_program = false;

  bool exact() const { return amplitude == 0 && !rounded; }
  // Some casts to fp8 saturate and others overflow. Lanes do each, so that neither is held against a kernel.
  bool saturates() const { return !rounded; }
  // Seeds the order in which this lane breaks ties. 0 leaves them in their order of occurrence.
  std::uint64_t tie_seed() const { return amplitude == 0 ? 0 : 2 * seed + (amplitude < 0 ? 2 : 1); }

  // Each gives nothing where the value stays as it is. `draw` numbers the tensors along the computation.
  std::optional<numeric::Noise> on_input(const Site& site, numeric::DType dtype, std::uint64_t draw) const;
  std::optional<numeric::Noise> on_output(const Site& site, numeric::DType dtype, std::uint64_t draw) const;
  // For an input to which the op adds one, as it does to sampling coordinates in [-1, 1].
  std::optional<numeric::Noise> on_coordinates(const Site& site, numeric::DType dtype,
                                               std::uint64_t draw) const;
  // A stored buffer, which a fused consumer may have read or recomputed before it was rounded.
  std::optional<numeric::Noise> on_stored(numeric::DType dtype, std::uint64_t draw) const;
  // The part of that rounding, relative to each magnitude, that all elements share. Values on one grid plus
  // one bias round the same way, which shifts their mean however many there are.
  double shared_rounding(numeric::DType dtype, std::uint64_t draw) const;
  // The error, relative to its size, of the mean that a normalisation of this dtype subtracts.
  double on_mean(numeric::DType dtype) const;
  double on_scalar(const Site& site, double value, std::uint64_t draw) const;
  // For a sum of fp8 products. `is_fast` is the call's use_fast_accum.
  std::optional<Accumulator> accumulator(std::int64_t terms, bool is_fast) const;
};

// The allowance for a result's last step, before any lane has run.
numeric::Envelope own_envelope(const OpModel& model, numeric::DType dtype, Hardware hardware);

// The allowance between two fp64 forms of one program. `scale` is the size of the largest result of the same
// kind: one that is zero in exact arithmetic holds only the rounding of such values.
numeric::Envelope rewrite_envelope(double scale);

}  // namespace assay::judge
