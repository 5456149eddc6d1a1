// A .safetensors file is the length of its header in 8 bytes, that header in JSON, and the tensors' bytes.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "app/compare/tensor_files.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::compare {
namespace {

using numeric::DType;

constexpr std::size_t kSafetensorsLengthBytes = 8;
constexpr std::uint64_t kMaxSafetensorsHeader = 16U << 20U;  // room for over 100,000 tensors

constexpr std::array<StoredDType, 18> kSafetensorsDTypes{{
    {"F64", DType::kFloat64},
    {"F32", DType::kFloat32},
    {"F16", DType::kFloat16},
    {"BF16", DType::kBFloat16},
    {"F8_E4M3", DType::kFloat8E4M3},
    {"F8_E5M2", DType::kFloat8E5M2},
    {"F8_E4M3FNUZ", DType::kFloat8E4M3Fnuz},
    {"F8_E5M2FNUZ", DType::kFloat8E5M2Fnuz},
    {"C64", DType::kFloat32, true},
    {"I64", DType::kInt64},
    {"I32", DType::kInt32},
    {"I16", DType::kInt16},
    {"I8", DType::kInt8},
    {"U64", DType::kUInt64},
    {"U32", DType::kUInt32},
    {"U16", DType::kUInt16},
    {"U8", DType::kUInt8},
    {"BOOL", DType::kBool},
}};

// Checked before parsing: a header of nothing but brackets would take a hundred times its size in memory.
void require_shallow_header(std::string_view header) {
  constexpr int kDeepest = 8;
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < header.size(); ++i) {
    const char c = header[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string && (c == ']' || c == '}')) --depth;
    if (!in_string && (c == '[' || c == '{') && ++depth > kDeepest)
      throw UserError("its header is nested too deeply");
  }
}

std::vector<std::uint64_t> sizes_in(const nlohmann::json& entry, const char* field) {
  const auto found = entry.find(field);
  const auto is_size = [](const nlohmann::json& value) { return value.is_number_unsigned(); };
  if (found == entry.end() || !found->is_array() || !std::all_of(found->begin(), found->end(), is_size)) {
    throw UserError(fmt::format("its {} is not a list of sizes", field));
  }
  return found->get<std::vector<std::uint64_t>>();
}

StoredTensor parse_safetensors_entry(const nlohmann::json& entry) {
  const auto code = entry.find("dtype");
  if (code == entry.end() || !code->is_string()) throw UserError("it has no dtype");
  const auto& spelling = code->get_ref<const std::string&>();
  const auto* type = std::ranges::find(kSafetensorsDTypes, spelling, &StoredDType::code);
  if (type == kSafetensorsDTypes.end())
    throw UserError(fmt::format("dtype '{}' is not supported", excerpt(spelling)));

  StoredTensor stored = lay_out(*type, sizes_in(entry, "shape"), false);
  const std::vector<std::uint64_t> offsets = sizes_in(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1] || offsets[1] - offsets[0] != stored.bytes) {
    throw UserError(
        fmt::format("its data_offsets do not span the {} bytes that its shape needs", stored.bytes));
  }
  stored.offset = offsets[0];
  return stored;
}

nlohmann::json parse_safetensors_header(std::string_view file) {
  if (file.size() <= kSafetensorsLengthBytes || file[kSafetensorsLengthBytes] != '{') {
    throw UserError("it is not a safetensors file");
  }
  const std::uint64_t length = little_endian_number(file.substr(0, kSafetensorsLengthBytes));
  if (length > kMaxSafetensorsHeader) {
    throw UserError(
        fmt::format("its header claims {} bytes; the limit is {}", length, kMaxSafetensorsHeader));
  }
  const std::string_view header = file.substr(kSafetensorsLengthBytes, length);
  if (header.size() < length) throw UserError("it is truncated inside its header");
  require_shallow_header(header);
  nlohmann::json entries = nlohmann::json::parse(header, nullptr, /*allow_exceptions=*/false);
  if (!entries.is_object()) throw UserError("its header is not valid JSON");
  entries.erase("__metadata__");
  return entries;
}

}  // namespace

std::vector<StoredTensor> parse_safetensors(std::string_view file) {
  const nlohmann::json entries = parse_safetensors_header(file);
  std::vector<StoredTensor> tensors;
  for (const auto& entry : entries.items()) {
    try {
      tensors.push_back(parse_safetensors_entry(entry.value()));
    } catch (const UserError& error) {
      throw UserError(fmt::format("tensor '{}': {}", excerpt(entry.key()), error.what()));
    }
    tensors.back().name = entry.key();
  }

  // The format requires the tensors to fill the rest of the file, with no gap and no overlap.
  std::ranges::sort(tensors, {},
                    [](const StoredTensor& tensor) { return std::pair(tensor.offset, tensor.bytes); });
  const std::uint64_t start =
      kSafetensorsLengthBytes + little_endian_number(file.substr(0, kSafetensorsLengthBytes));
  std::uint64_t end = start;
  for (StoredTensor& tensor : tensors) {
    if (tensor.offset != end - start) {
      throw UserError(fmt::format("tensor '{}' overlaps another or follows a gap", excerpt(tensor.name)));
    }
    tensor.offset = end;
    end += tensor.bytes;
    if (end > file.size())
      throw UserError(fmt::format("it is truncated inside tensor '{}'", excerpt(tensor.name)));
  }
  if (end < file.size())
    throw UserError(fmt::format("it has {} bytes after its last tensor", file.size() - end));
  return tensors;
}

}  // namespace assay::compare
