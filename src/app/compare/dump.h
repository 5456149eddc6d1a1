// A dump is a .safetensors file, a .npy file, or a folder of them.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "app/compare/tensor_files.h"
#include "app/platform/mapped_file.h"

namespace assay::compare {

struct DumpEntry {
  std::filesystem::path file;
  StoredTensor stored;
};

struct Dump {
  std::filesystem::path path;
  std::map<std::string, DumpEntry> tensors;  // at least one
  bool unnamed = false;                      // a lone .npy file, whose name says nothing of its tensor
};

// Reads and checks every header. docs/compare.md gives the rules for names.
Dump read_dump(const std::filesystem::path& path);

// A tensor is mapped only while it is compared, so a dump may have any number of files.
class MappedTensor {
 public:
  explicit MappedTensor(const DumpEntry& entry);

  [[nodiscard]] const numeric::Tensor& tensor() const { return tensor_; }

 private:
  platform::MappedFile file_;
  numeric::Tensor tensor_;
};

}  // namespace assay::compare
