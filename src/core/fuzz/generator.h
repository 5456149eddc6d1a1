// Programs by their names. A name means the same program on every machine.
#pragma once

#include <string>

#include "core/fuzz/program.h"
#include "core/results/case.h"

namespace assay::fuzz {

// Raise it with any change, here or in core/variation, that makes a number mean another program.
inline constexpr int kGeneratorVersion = 1;

// The result of a dropped statement becomes an input. Throws UserError if that leaves no program.
Program generate(const Name& name);

// `base` with all that the program decides: its name, dtype, mode, seed and dynamic sizes.
CaseRequest case_of(const Program& program, CaseRequest base);

// A model file for `assay run`, which also runs by itself with nothing but PyTorch.
std::string source_of(const Program& program);

}  // namespace assay::fuzz
