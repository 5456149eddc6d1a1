#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "app/platform/file_lock.h"
#include "core/user_error.h"

namespace assay::platform {

FileLock::FileLock(const std::filesystem::path& file)
    : handle_(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (handle_ < 0) throw UserError(fmt::format("cannot write {}: {}", file.string(), std::strerror(errno)));
  // Some cluster file systems have no locks, which is no reason to refuse them.
  held_ = flock(static_cast<int>(handle_), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

FileLock::~FileLock() { close(static_cast<int>(handle_)); }

}  // namespace assay::platform
