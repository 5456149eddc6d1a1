#include "app/platform/temporary_folder.h"

#include <fmt/core.h>
#include <uv.h>

#include "core/user_error.h"

namespace assay::platform {

TemporaryFolder::TemporaryFolder(const std::filesystem::path& parent) {
  uv_fs_t request{};
  const int status = uv_fs_mkdtemp(nullptr, &request, (parent / "assay-XXXXXX").string().c_str(), nullptr);
  if (status == 0) path_ = request.path;
  uv_fs_req_cleanup(&request);
  if (status < 0) {
    throw UserError(fmt::format("cannot create a folder in {}: {}", parent.string(), uv_strerror(status)));
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace assay::platform
