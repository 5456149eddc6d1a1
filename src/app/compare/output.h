#pragma once

#include <span>
#include <string>

#include "app/compare/comparison.h"

namespace assay::compare {

std::string comparison_text(std::span<const TensorReport> reports);
std::string comparison_json(std::span<const TensorReport> reports);

}  // namespace assay::compare
