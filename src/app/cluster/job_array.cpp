#include "app/cluster/job_array.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <cstdio>

#include "app/platform/system.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::cluster {
namespace {

constexpr double kSlurmCommandSeconds = 120;

}  // namespace

JobArray::JobArray(const std::string& script, const std::vector<int>& indices, const std::string& output,
                   const std::vector<std::string>& sbatch_arguments) {
  // Later flags win. Slurm must not requeue a task itself: two attempts would then share a folder.
  platform::Command sbatch{.arguments = {"sbatch", "--job-name=assay"}};
  sbatch.arguments.insert(sbatch.arguments.end(), sbatch_arguments.begin(), sbatch_arguments.end());
  sbatch.arguments.insert(sbatch.arguments.end(), {"--parsable", "--no-requeue", "--output=" + output,
                                                   fmt::format("--array={}", fmt::join(indices, ","))});
  // The script may hold the values of --env, so it goes through a pipe and never into the run's folder.
  const auto submitted =
      platform::run_command(sbatch, {.timeout_seconds = kSlurmCommandSeconds, .input = script});
  if (!submitted.succeeded() ||
      !RE2::PartialMatch(submitted.output, R"((?m)^(\d+)(?:;(\S+))?$)", &id_, &cluster_)) {
    throw UserError(fmt::format("sbatch refused the job: {}", trimmed(submitted.errors)));
  }
  live_.insert(indices.begin(), indices.end());
}

JobArray::~JobArray() {
  if (live_.empty()) return;
  try {
    if (ask({"scancel", id_}).succeeded()) return;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "assay: %s\n", error.what());
  }
  std::fprintf(stderr, "assay: job %s may still be running; end it with scancel\n", id_.c_str());
}

platform::Completed JobArray::ask(const std::vector<std::string>& command) const {
  // These variables hold the user's own filters, which could hide the job. An empty value is a filter too.
  std::vector<std::string> words{"env"};
  for (const auto& [name, value] : platform::environment()) {
    if (name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_")) words.insert(words.end(), {"-u", name});
  }
  words.push_back(command.front());
  if (!cluster_.empty()) words.push_back("--clusters=" + cluster_);
  words.insert(words.end(), command.begin() + 1, command.end());
  return platform::run_command({.arguments = words}, {.timeout_seconds = kSlurmCommandSeconds});
}

std::vector<int> JobArray::newly_ended() {
  const auto queue = ask({"squeue", "--noheader", "--array", "--format=%K", "--jobs=" + id_,
                          "--states=PD,R,S,CF,CG,RQ,RH,RF,RS,SI,SO,ST,RD"});
  // Slurm forgets a job some minutes after its end.
  if (!queue.succeeded() && queue.errors.find("Invalid job id") == std::string::npos) return {};
  const auto lines = split_on(queue.output, "\n");
  const std::set<std::string_view> queued(lines.begin(), lines.end());
  std::vector<int> ended;
  for (const int index : live_) {
    if (!queued.contains(std::to_string(index))) ended.push_back(index);
  }
  for (const int index : ended) live_.erase(index);
  return ended;
}

std::string sbatch_literal(const std::filesystem::path& path) { return replaced(path.string(), "%", "%%"); }

}  // namespace assay::cluster
