// Varies one call of an op. The result depends only on the arguments, so a sample's number names it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/variation/layouts.h"
#include "core/variation/values.h"

namespace assay::variation {

// A tensor argument of a call that is known to be valid.
struct Operand {
  Extents shape;
  // With one, any values from it will do, at any size. Without, the values have a structure and are kept.
  std::optional<Domain> domain;
  bool is_index = false;    // its values may address another operand, which must therefore not shrink
  bool repeats = false;     // an index of which any list of valid values will do, however long
  bool is_written = false;  // even by the op's plain form, as running statistics are
  bool is_count = false;    // of iterations, such as a polynomial's degree, so that it must not be enormous
};

enum class Destination { kFresh, kInPlace, kOut };

struct CallForm {
  std::vector<Operand> operands;
  std::vector<Destination> destinations{Destination::kFresh};
  bool keeps_layouts = false;    // its other arguments describe the operands' memory
  bool refuses_misfits = false;  // operands whose shapes disagree never reach its kernel
};

struct VariedOperand {
  std::optional<Placement> placement;  // none: as it was given
  std::optional<Filling> filling;      // none: the values that it was given
  std::uint64_t seed = 0;              // of those values
  std::int64_t index_bound = 0;        // an index is drawn from below this; 0 to repeat its given values
};

struct VariedCall {
  std::vector<VariedOperand> operands;
  Destination destination = Destination::kFresh;
  Arrangement out_arrangement = Arrangement::kContiguous;
  Arrangement gradient_arrangement = Arrangement::kContiguous;
  std::int64_t extent = -1;       // the largest new size of the axes that were resized, if any were
  std::int64_t long_extent = -1;  // that of the axis which may have become very long
  // The same call is first made in these layouts, so that a plan cached for them meets the others.
  std::vector<Placement> earlier;
};

// Only the op knows every rule for its arguments. Each attempt after one that it refuses varies less, and the
// last is the form as it was given.
inline constexpr int kAttempts = 7;

struct SampleId {
  std::uint64_t seed = 0;
  std::uint64_t number = 0;
  int attempt = 0;
};

// Consecutive samples visit every form before any comes again. `elements` has those of each form's largest
// operand: a scalar or an empty form has few variations, and comes only once.
std::int64_t form_of_sample(SampleId sample, const std::vector<std::int64_t>& elements);

// With a `growth`, the same variation but that its long axis grows by no more than about that factor.
VariedCall vary(const CallForm& form, SampleId sample, std::optional<std::int64_t> growth = {});

// A call is first made at these two, to see how its cost grows.
inline constexpr std::array<std::int64_t, 2> kTrialGrowths{2, 4};
bool may_be_too_large(const VariedCall& call);
// From one cost, in elements, as it was in those two trials.
bool is_too_large(const VariedCall& call, const VariedCall& small, const VariedCall& large, double small_cost,
                  double large_cost);

}  // namespace assay::variation
