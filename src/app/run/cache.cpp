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
// Another run may be using a folder that was marked this recently.
constexpr std::chrono::hours kInUseFor(12);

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
  if (error && !root.empty()) {
    throw UserError(fmt::format("cannot use --cache-dir {}: {}", root.string(), error.message()));
  }
  if (cold || error) root_ = temporary_.emplace().path();
  prune_cache_folders(stacks());
  prune_cache_folders(toolchains());
}

platform::Variables Cache::variables(const std::string& fingerprint,
                                     const std::string& model_file_digest) const {
  const auto stack = stacks() / fingerprint;
  fs::create_directories(stack);
  fs::last_write_time(stack, fs::file_time_type::clock::now());
  const auto compiled = stack / (model_file_digest.empty() ? "suites" : model_file_digest);
  return {{"ASSAY_CACHE_DIR", stack.string()},
          {"TORCHINDUCTOR_CACHE_DIR", (compiled / "inductor").string()},
          {"TRITON_CACHE_DIR", (compiled / "triton").string()}};
}

}  // namespace assay::run
