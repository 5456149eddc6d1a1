// Slurm's commands, as far as Assay needs them.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "app/platform/command.h"

namespace assay::cluster {

// Tasks that are still queued or running are cancelled when this object is destroyed.
class JobArray {
 public:
  // Submits one task for each index. `output` is sbatch's pattern for what they print. Throws UserError.
  JobArray(const std::string& script, const std::vector<int>& indices, const std::string& output,
           const std::vector<std::string>& sbatch_arguments);
  ~JobArray();
  JobArray(const JobArray&) = delete;
  JobArray& operator=(const JobArray&) = delete;

  [[nodiscard]] const std::string& id() const { return id_; }

  // The tasks that have left the queue since the last call. None when Slurm does not answer.
  std::vector<int> newly_ended();
  [[nodiscard]] bool all_ended() const { return live_.empty(); }

 private:
  [[nodiscard]] platform::Completed ask(const std::vector<std::string>& command) const;

  std::string id_;
  std::string cluster_;  // empty unless sbatch was asked for one
  std::set<int> live_;
};

// A path as sbatch's --output takes it literally.
std::string sbatch_literal(const std::filesystem::path& path);

}  // namespace assay::cluster
