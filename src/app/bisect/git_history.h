#pragma once

#include <memory>

#include "app/bisect/history.h"

namespace assay::bisect {

// `repo` is only ever read. Commits are checked out, and `git bisect` runs, in a repository of Assay's own
// that borrows its objects. `build` is a shell command, or empty.
std::unique_ptr<History> git_history(const std::filesystem::path& repo, const std::string& good,
                                     const std::string& bad, std::string build);

}  // namespace assay::bisect
