#include <fmt/core.h>
#include <windows.h>

#include <memory>
#include <system_error>

#include "app/platform/mapped_file.h"
#include "core/user_error.h"

namespace assay::platform {

MappedFile::MappedFile(const std::filesystem::path& file) {
  using Owned = std::unique_ptr<void, decltype(&CloseHandle)>;
  const auto require = [&file](bool succeeded) {
    if (succeeded) return;
    const auto reason = std::system_category().message(static_cast<int>(GetLastError()));
    throw UserError(fmt::format("cannot read {}: {}", file.string(), reason));
  };
  HANDLE opened = CreateFileW(file.c_str(), GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING,
                              FILE_ATTRIBUTE_NORMAL, nullptr);
  require(opened != INVALID_HANDLE_VALUE);
  const Owned handle(opened, &CloseHandle);
  LARGE_INTEGER size{};
  require(GetFileSizeEx(opened, &size) != 0);
  if (size.QuadPart == 0) return;  // an empty file cannot be mapped

  const Owned mapping(CreateFileMappingW(opened, nullptr, PAGE_READONLY, 0, 0, nullptr), &CloseHandle);
  require(mapping != nullptr);
  const void* start = MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0);
  require(start != nullptr);
  bytes_ = {static_cast<const char*>(start), static_cast<std::size_t>(size.QuadPart)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
}

}  // namespace assay::platform
