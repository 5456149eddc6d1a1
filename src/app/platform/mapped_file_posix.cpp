#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "app/platform/mapped_file.h"
#include "core/user_error.h"

namespace assay::platform {

MappedFile::MappedFile(const std::filesystem::path& file) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat facts {};
  void* start = MAP_FAILED;
  if (descriptor >= 0 && fstat(descriptor, &facts) == 0) {
    start =
        facts.st_size == 0 ? nullptr : mmap(nullptr, facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  }
  const int error = errno;
  if (descriptor >= 0) close(descriptor);
  if (start == MAP_FAILED)
    throw UserError(fmt::format("cannot read {}: {}", file.string(), std::strerror(error)));
  bytes_ = {static_cast<const char*>(start), static_cast<std::size_t>(facts.st_size)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace assay::platform
