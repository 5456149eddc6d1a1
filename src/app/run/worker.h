// One process that does one job. The other end is python/assay/worker/jobs.py.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "app/run/events.h"
#include "app/run/fingerprint.h"
#include "app/run/launcher.h"

namespace assay::run {

inline constexpr double kShareOfTimeForASample = 0.25;

class Worker {
 public:
  // `on_text` gets all that the worker prints.
  Worker(platform::EventLoop& loop, Launcher& launcher, const Json& job, platform::TextHandler on_text);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // Whether it is gone. Kills it when it has answered, or has spent more than `limit_seconds` on its job, or
  // a quarter of that on one sample.
  bool poll(double limit_seconds);

  // The time on its job, which leaves out the imports before it.
  [[nodiscard]] double seconds() const { return began_ ? clock_.seconds() : 0; }
  [[nodiscard]] const std::string& phase() const { return phase_; }
  // The sample that it is in, or ended in.
  [[nodiscard]] std::optional<std::int64_t> sample() const { return sample_; }
  [[nodiscard]] bool is_stuck_in_sample() const { return is_stuck_in_sample_; }
  [[nodiscard]] bool timed_out() const { return timed_out_; }
  [[nodiscard]] platform::Exit exit() const { return process_->exit().value_or(platform::Exit{}); }
  // The user's files that it has read and not written, as they were then.
  [[nodiscard]] const Sources& sources() const { return sources_; }

  // At most one of these is set: its answer, the user's mistake, or an error that nothing caught.
  [[nodiscard]] const Json* result() const { return result_.get(); }
  [[nodiscard]] const std::optional<std::string>& bad_request() const { return bad_request_; }
  [[nodiscard]] const std::optional<std::string>& failure() const { return failure_; }

 private:
  void hear(const std::string& name, const Json& event);

  std::string job_;
  std::shared_ptr<platform::Process> process_;
  platform::Stopwatch clock_;
  bool ready_ = false;
  bool began_ = false;
  bool timed_out_ = false;
  bool is_stuck_in_sample_ = false;
  std::string phase_;
  std::optional<std::int64_t> sample_;
  platform::Stopwatch phase_clock_;
  Sources sources_;
  std::unique_ptr<Json> result_;
  std::optional<std::string> bad_request_;
  std::optional<std::string> failure_;
};

}  // namespace assay::run
