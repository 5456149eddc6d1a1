#include "app/compare/tensor_files.h"

#include <gmock/gmock.h>

#include <string>

#include "core/user_error.h"

namespace assay::compare {
namespace {

using testing::HasSubstr;

std::string length_then(const std::string& header, int length_bytes, int data_bytes) {
  std::string file;
  for (int i = 0; i < length_bytes; ++i) file += static_cast<char>(header.size() >> (8 * i));
  return file + header + std::string(data_bytes, '\0');
}

std::string safetensors_file(const std::string& header, int data_bytes) {
  return length_then(header, 8, data_bytes);
}

std::string npy_file(const std::string& descr, const std::string& shape, int data_bytes) {
  const std::string header = "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + ", }\n";
  return std::string("\x93NUMPY\x01\x00", 8) + length_then(header, 2, data_bytes);
}

std::string one_f32(const std::string& shape, const std::string& offsets) {
  return R"({"a": {"dtype": "F32", "shape": )" + shape + R"(, "data_offsets": )" + offsets + "}}";
}

template <typename Parse>
std::string refusal_of(const Parse& parse, const std::string& file) {
  try {
    parse(file);
  } catch (const UserError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(TensorFiles, EveryTruncationIsRefused) {
  const std::string safetensors = safetensors_file(one_f32("[2]", "[0, 8]"), 8);
  const std::string npy = npy_file("'<f4'", "(2L, 1L)", 8);
  EXPECT_EQ(parse_safetensors(safetensors).at(0).offset, safetensors.size() - 8);
  EXPECT_EQ(parse_npy(npy).offset, npy.size() - 8);
  for (std::size_t size = 0; size < safetensors.size(); ++size) {
    EXPECT_THROW(parse_safetensors(safetensors.substr(0, size)), UserError) << size;
  }
  for (std::size_t size = 0; size < npy.size(); ++size)
    EXPECT_THROW(parse_npy(npy.substr(0, size)), UserError) << size;
}

TEST(TensorFiles, MalformedSafetensorsNameTheCause) {
  const auto refusal = [](const std::string& header, int data_bytes) {
    return refusal_of(parse_safetensors, safetensors_file(header, data_bytes));
  };
  EXPECT_THAT(refusal(one_f32("[-1]", "[0, 4]"), 4),
              HasSubstr("tensor 'a': its shape is not a list of sizes"));
  EXPECT_THAT(refusal(one_f32("[4294967296, 4294967296]", "[0, 0]"), 0), HasSubstr("impossibly large"));
  EXPECT_THAT(refusal(one_f32("[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "[0, 4]"), 4), HasSubstr("17 axes"));
  EXPECT_THAT(refusal(one_f32("[2]", "[0, 4]"), 4), HasSubstr("do not span the 8 bytes"));
  EXPECT_THAT(refusal(one_f32("[1]", "[4, 8]"), 8), HasSubstr("follows a gap"));
  EXPECT_THAT(refusal(one_f32("[1]", "[0, 4]"), 7), HasSubstr("3 bytes after its last tensor"));
  EXPECT_THAT(refusal(R"({"a": {"dtype": "F4"}})", 0), HasSubstr("'F4' is not supported"));
  EXPECT_THAT(refusal(R"({"a": 1})", 0), HasSubstr("no dtype"));
  EXPECT_THAT(refusal(R"({"a": })", 0), HasSubstr("not valid JSON"));
  EXPECT_THAT(refusal("{\"a\":" + std::string(100, '['), 0), HasSubstr("nested too deeply"));
  EXPECT_THAT(refusal_of(parse_safetensors, "\xff\xff\xff\xff\xff\xff\xff\xff{}"), HasSubstr("the limit is"));
}

TEST(TensorFiles, MalformedNpyFilesNameTheCause) {
  EXPECT_THAT(refusal_of(parse_npy, npy_file("'>f4'", "(1,)", 4)), HasSubstr("big-endian"));
  EXPECT_THAT(refusal_of(parse_npy, npy_file("[('x', '<f4')]", "(1,)", 4)), HasSubstr("records"));
  EXPECT_THAT(refusal_of(parse_npy, npy_file("'<f4'", "(-1,)", 4)), HasSubstr("no valid shape"));
  EXPECT_THAT(refusal_of(parse_npy, npy_file("'<f4'", "(99999999999999999999999,)", 4)),
              HasSubstr("impossibly large"));
  EXPECT_THAT(refusal_of(parse_npy, npy_file("'<f4'", "()", 8)), HasSubstr("too long"));
}

}  // namespace
}  // namespace assay::compare
