#pragma once

#include <filesystem>
#include <string_view>

namespace assay::platform {

// A whole file, mapped into memory for reading.
class MappedFile {
 public:
  // Throws UserError when the file cannot be read.
  explicit MappedFile(const std::filesystem::path& file);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

}  // namespace assay::platform
