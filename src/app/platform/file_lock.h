#pragma once

#include <cstdint>
#include <filesystem>

namespace assay::platform {

// An exclusive lock on a file, which is created if need be. The system drops it when Assay dies.
class FileLock {
 public:
  // Does not wait. Throws UserError when the file cannot be opened.
  explicit FileLock(const std::filesystem::path& file);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

  // False when another process has it.
  [[nodiscard]] bool held() const { return held_; }

 private:
  std::intptr_t handle_;
  bool held_ = false;
};

}  // namespace assay::platform
