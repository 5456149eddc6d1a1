// The headers of .safetensors and .npy files. A malformed file is a UserError, which does not name the file.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/numeric/tensor.h"

namespace assay::compare {

// A tensor whose bytes are known to lie inside its file.
struct StoredTensor {
  std::string name;        // empty in a .npy file
  numeric::Tensor layout;  // without its data
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

std::vector<StoredTensor> parse_safetensors(std::string_view file);
StoredTensor parse_npy(std::string_view file);

// What the two parsers share.

struct StoredDType {
  std::string_view code;  // as the format spells it
  numeric::DType dtype;
  bool complex = false;  // read as pairs of `dtype`, along one more axis
};

// Nameless, at offset 0.
StoredTensor lay_out(const StoredDType& type, std::span<const std::uint64_t> shape, bool column_major);

std::uint64_t little_endian_number(std::string_view bytes);

}  // namespace assay::compare
