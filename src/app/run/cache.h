// Where workers keep what they compile. Only the step from generated source to binary is cached, so no
// edit of the code that generates the source can be hidden.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "app/platform/command.h"
#include "app/platform/temporary_folder.h"

namespace assay::run {

class Cache {
 public:
  // An empty `root` is the user's. A cold cache starts empty and ends with this object, as does the one that
  // stands in when the user's cannot be written. Removes the folders long unused.
  Cache(const std::filesystem::path& root, bool cold);

  [[nodiscard]] const std::filesystem::path& root() const { return root_; }
  // Inductor's precompiled header and probes, which it keys by their content.
  [[nodiscard]] std::filesystem::path toolchains() const { return root_ / "toolchains"; }
  [[nodiscard]] std::filesystem::path timings() const { return root_ / "timings.json"; }

  // For a process that starts before its stack is known: a folder that no other run uses.
  [[nodiscard]] platform::Variables start_up_variables() const;
  // Points a worker at the folder of one Stack::builders, and marks that as in use.
  [[nodiscard]] platform::Variables variables(const std::string& builders) const;

 private:
  [[nodiscard]] std::filesystem::path stacks() const { return root_ / "stacks"; }

  std::optional<platform::TemporaryFolder> temporary_;
  std::filesystem::path root_;
  std::optional<platform::TemporaryFolder> start_up_;
};

}  // namespace assay::run
