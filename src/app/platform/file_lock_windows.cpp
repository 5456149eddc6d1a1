#include <fmt/core.h>
#include <windows.h>

#include <system_error>

#include "app/platform/file_lock.h"
#include "core/user_error.h"

namespace assay::platform {

FileLock::FileLock(const std::filesystem::path& file) {
  HANDLE handle =
      CreateFileW(file.c_str(), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                  nullptr, OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (handle == INVALID_HANDLE_VALUE) {
    const auto reason = std::system_category().message(static_cast<int>(GetLastError()));
    throw UserError(fmt::format("cannot write {}: {}", file.string(), reason));
  }
  handle_ = reinterpret_cast<std::intptr_t>(handle);
  OVERLAPPED start{};
  held_ = LockFileEx(handle, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &start) != 0;
}

FileLock::~FileLock() { CloseHandle(reinterpret_cast<HANDLE>(handle_)); }

}  // namespace assay::platform
