// Where workers keep what they compile. Each stack has a folder of its own, so that no cache can hide a
// change.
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
  // stands in when the user's cannot be written. Removes the folders of stacks long unused.
  Cache(const std::filesystem::path& root, bool cold);

  // Inductor's precompiled header and probes, which it keys by their content.
  [[nodiscard]] std::filesystem::path toolchains() const { return root_ / "toolchains"; }
  [[nodiscard]] std::filesystem::path timings() const { return root_ / "timings.json"; }

  // For a process that starts before its stack is known: a folder that no other run uses.
  [[nodiscard]] platform::Variables start_up_variables() const;
  // Points a worker at the folder of one stack, and marks that as in use. Code compiled for a model file
  // goes in a part of its own, since the file may change the compiler as a preload does.
  [[nodiscard]] platform::Variables variables(const std::string& fingerprint,
                                              const std::string& model_file_digest) const;

 private:
  [[nodiscard]] std::filesystem::path stacks() const { return root_ / "stacks"; }

  std::optional<platform::TemporaryFolder> temporary_;
  std::filesystem::path root_;
  std::optional<platform::TemporaryFolder> start_up_;
};

}  // namespace assay::run
