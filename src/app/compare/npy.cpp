// A .npy file is a magic string, a version, the length of its header, that header as a Python dictionary, and
// the array's bytes.
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "app/compare/tensor_files.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::compare {
namespace {

using numeric::DType;

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::uint64_t kMaxNpyHeader = 1U << 16U;

constexpr std::array<StoredDType, 16> kNpyDTypes{{
    {"f8", DType::kFloat64},
    {"f4", DType::kFloat32},
    {"f2", DType::kFloat16},
    // NumPy has no name for the types of ml_dtypes, which JAX uses, and saves them as these.
    {"V2", DType::kBFloat16},
    {"f1", DType::kFloat8E5M2},
    {"c16", DType::kFloat64, true},
    {"c8", DType::kFloat32, true},
    {"i8", DType::kInt64},
    {"i4", DType::kInt32},
    {"i2", DType::kInt16},
    {"i1", DType::kInt8},
    {"u8", DType::kUInt64},
    {"u4", DType::kUInt32},
    {"u2", DType::kUInt16},
    {"u1", DType::kUInt8},
    {"b1", DType::kBool},
}};

// The first group of `pattern`.
std::string npy_field(const std::string& header, const RE2& pattern, const char* complaint) {
  std::string value;
  if (!RE2::PartialMatch(header, pattern, &value)) throw UserError(complaint);
  return value;
}

const StoredDType& npy_dtype(const std::string& header) {
  static const RE2 pattern(R"re(['"]descr['"]\s*:\s*['"]([^'"]+)['"])re");
  const std::string descr =
      npy_field(header, pattern, "its header has no plain dtype; records are not supported");
  const bool has_order = std::string_view("<>|=").find(descr[0]) != std::string_view::npos;
  const auto* type = std::ranges::find(kNpyDTypes, descr.substr(has_order ? 1 : 0), &StoredDType::code);
  if (type == kNpyDTypes.end()) throw UserError(fmt::format("dtype '{}' is not supported", excerpt(descr)));
  if (descr[0] == '>' && size_of(type->dtype) > 1) {
    throw UserError(fmt::format("it is big-endian; save it after astype('<{}')", type->code));
  }
  return *type;
}

std::vector<std::uint64_t> npy_shape(const std::string& header) {
  // Python 2 wrote an L after each number.
  static const RE2 pattern(R"re(['"]shape['"]\s*:\s*\(((?:\s*\d+L?\s*,)*(?:\s*\d+L?)?)\s*\))re");
  const std::string extents = npy_field(header, pattern, "its header has no valid shape");
  std::vector<std::uint64_t> shape;
  for (const std::string_view extent : split_on(extents, ",L")) {
    // A number too large to read stays as this, which lay_out refuses.
    std::from_chars(extent.data(), extent.data() + extent.size(), shape.emplace_back(UINT64_MAX));
  }
  return shape;
}

}  // namespace

StoredTensor parse_npy(std::string_view file) {
  const std::size_t length_at = kNpyMagic.size() + 2;
  if (!file.starts_with(kNpyMagic) || file.size() < length_at) throw UserError("it is not a .npy file");
  const int version = static_cast<unsigned char>(file[kNpyMagic.size()]);
  if (version < 1 || version > 3) throw UserError(fmt::format(".npy version {} is not supported", version));
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  const std::uint64_t length = little_endian_number(file.substr(length_at, length_bytes));
  if (length > kMaxNpyHeader)
    throw UserError(fmt::format("its header claims {} bytes; the limit is {}", length, kMaxNpyHeader));
  const std::uint64_t start = length_at + length_bytes + length;
  if (start > file.size()) throw UserError("it is truncated inside its header");

  static const RE2 order(R"re(['"]fortran_order['"]\s*:\s*(True|False))re");
  const std::string header(file.substr(length_at + length_bytes, length));
  const StoredDType& type = npy_dtype(header);
  const bool column_major = npy_field(header, order, "its header has no fortran_order") == "True";
  StoredTensor stored = lay_out(type, npy_shape(header), column_major);
  stored.offset = start;
  const std::uint64_t present = file.size() - start;
  if (present != stored.bytes) {
    throw UserError(fmt::format("it is {}: its shape needs {} bytes of data and it has {}",
                                present < stored.bytes ? "truncated" : "too long", stored.bytes, present));
  }
  return stored;
}

}  // namespace assay::compare
