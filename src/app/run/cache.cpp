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
constexpr std::chrono::days kModelFilesKeptFor(14);

void mark_as_used(const fs::path& folder) {
  fs::create_directories(folder);
  std::error_code owned_by_another;
  fs::last_write_time(folder, fs::file_time_type::clock::now(), owned_by_another);
}

platform::Variables cache_variables(const fs::path& stack, const fs::path& part) {
  return {{"ASSAY_STACK_DIR", stack.string()},
          {"ASSAY_CACHE_DIR", part.string()},
          {"TORCHINDUCTOR_CACHE_DIR", (part / "inductor").string()},
          {"TRITON_CACHE_DIR", (part / "triton").string()}};
}

// Returns the folders that are left.
std::vector<fs::path> prune_cache_folders(const fs::path& parent, std::chrono::hours kept_for) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> folders;
  for (const auto& entry : fs::directory_iterator(parent, ignored)) {
    folders.emplace_back(entry.last_write_time(ignored), entry.path());
  }
  std::ranges::sort(folders, std::greater());
  const auto stale = fs::file_time_type::clock::now() - kept_for;
  std::vector<fs::path> kept;
  for (const auto& [used, folder] : folders) {
    if (kept.size() < kFoldersAlwaysKept || used >= stale) {
      kept.push_back(folder);
    } else {
      fs::remove_all(folder, ignored);
    }
  }
  return kept;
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
  prune_cache_folders(toolchains(), kInUseFor);
  for (const auto& stack : prune_cache_folders(stacks(), kInUseFor)) {
    prune_cache_folders(stack / "files", kModelFilesKeptFor);
  }
  fs::create_directories(stacks());
  start_up_.emplace(stacks());
}

platform::Variables Cache::start_up_variables() const {
  return cache_variables(start_up_->path(), start_up_->path());
}

platform::Variables Cache::variables(const std::string& fingerprint,
                                     const std::string& model_file_digest) const {
  const auto stack = stacks() / fingerprint;
  const auto part = model_file_digest.empty() ? stack / "suites" : stack / "files" / model_file_digest;
  mark_as_used(part);
  mark_as_used(stack);
  return cache_variables(stack, part);
}

}  // namespace assay::run
