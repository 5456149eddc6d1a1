// One attempt at one case, which ends with a status and a log whatever its worker does.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "app/run/case_log.h"
#include "app/run/worker.h"
#include "core/results/case_result.h"

namespace assay::run {

struct Attempt {
  CaseRequest request;
  std::filesystem::path run_folder;
  platform::Variables variables;  // on top of those the worker started with
  std::filesystem::path cache_folder;
  std::optional<int> device_index;  // for a device that no variable selects
  double timeout_seconds = 0;
  bool is_retry = false;
  std::vector<std::int64_t> lost_samples;  // to leave out, since each ended an earlier attempt
  bool lost_a_shared_worker = false;       // in an earlier attempt
};

// Whether the two may run in one process, one after the other. Starting a process and a device's context
// takes longer than a small case does.
bool may_share_worker(const Attempt& earlier, const Attempt& later);

class RunningCase {
 public:
  // With no `spare` from another case, it starts a worker.
  RunningCase(Attempt attempt, platform::EventLoop& loop, Launcher& launcher, const Redactor& redactor,
              std::unique_ptr<Worker> spare = nullptr);

  // Whether it has ended.
  bool poll();
  // The phase it is in, once.
  std::optional<std::string> new_phase();

  // Closes the log. A case that failed because a disk is full has no result, and stays not_run.
  CaseResult finish();
  // The kernel gives no reason for a kill, so any may have been for memory.
  [[nodiscard]] bool may_have_lacked_memory(const CaseResult& result) const;
  [[nodiscard]] std::optional<std::string> bad_request() const;
  // The sample in which the worker died or hung.
  [[nodiscard]] std::optional<std::int64_t> lost_sample() const;
  // Then an earlier case may be to blame, by overwriting memory.
  [[nodiscard]] bool lost_a_shared_worker() const { return died() && worker_->earlier_jobs() > 0; }
  // Once it is finished: its worker, if that is fit for another case. Give it one before the loop next waits.
  std::unique_ptr<Worker> spare_worker() { return leaves_worker_fit() ? std::move(worker_) : nullptr; }
  [[nodiscard]] const Attempt& attempt() const { return attempt_; }
  [[nodiscard]] const Sources& sources() const { return worker_->sources(); }

 private:
  [[nodiscard]] CaseResult outcome() const;
  [[nodiscard]] bool leaves_worker_fit() const;
  [[nodiscard]] bool died() const;
  [[nodiscard]] bool was_killed() const;

  Attempt attempt_;
  const Redactor& redactor_;
  std::int64_t earlier_memory_kills_;
  std::string reported_phase_;
  std::optional<platform::Stopwatch> since_stopped_;
  CaseLog log_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace assay::run
