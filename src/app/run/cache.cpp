#include "app/run/cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "app/platform/system.h"
#include "core/user_error.h"

namespace assay::run {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFoldersAlwaysKept = 4;
// Another run may be using a stack that was marked this recently.
constexpr std::chrono::hours kInUseFor(12);

void mark_as_used(const fs::path& folder) {
  fs::create_directories(folder);
  std::error_code owned_by_another;
  fs::last_write_time(folder, fs::file_time_type::clock::now(), owned_by_another);
}

// A cache of graphs would skip the user's passes and lowerings, even where a model calls torch.compile
// itself.
platform::Variables cache_variables(const fs::path& folder) {
  return {{"TORCHINDUCTOR_CACHE_DIR", (folder / "inductor").string()},
          {"TRITON_CACHE_DIR", (folder / "triton").string()},
          {"TORCHINDUCTOR_FX_GRAPH_CACHE", "0"},
          {"TORCHINDUCTOR_AUTOGRAD_CACHE", "0"}};
}

void prune_cache_folders(const fs::path& parent) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> folders;
  for (const auto& entry : fs::directory_iterator(parent, ignored)) {
    folders.emplace_back(entry.last_write_time(ignored), entry.path());
  }
  std::ranges::sort(folders, std::greater());
  const auto stale = fs::file_time_type::clock::now() - kInUseFor;
  for (std::size_t i = kFoldersAlwaysKept; i < folders.size(); ++i) {
    if (folders[i].first < stale) fs::remove_all(folders[i].second, ignored);
  }
}

}  // namespace

// Always in a folder named for Assay, so that pruning can only remove what Assay made.
Cache::Cache(const fs::path& root, bool cold)
    : root_(fs::absolute(root.empty() ? platform::user_cache_folder() : root) / "assay") {
  std::error_code error;
  if (!cold) fs::create_directories(stacks(), error);
  if (!cold && !error)
    fs::last_write_time(stacks(), fs::file_time_type::clock::now(), error);  // is it writable?
  if (error && !root.empty()) {
    throw UserError(fmt::format("cannot use --cache-dir {}: {}", root.string(), error.message()));
  }
  if (cold || error) root_ = temporary_.emplace().path();
  prune_cache_folders(toolchains());
  prune_cache_folders(stacks());
  fs::create_directories(stacks());
  start_up_.emplace(stacks());
}

platform::Variables Cache::start_up_variables() const { return cache_variables(start_up_->path()); }

platform::Variables Cache::variables(const std::string& builders) const {
  mark_as_used(stacks() / builders);
  return cache_variables(stacks() / builders);
}

}  // namespace assay::run
