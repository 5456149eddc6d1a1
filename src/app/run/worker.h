// One process, and the job that it is on. The other end is python/assay/worker/jobs.py.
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

  // For a worker that has answered, and was not polled since. Its last job is forgotten.
  void take(const Json& job, platform::TextHandler on_text);
  [[nodiscard]] int earlier_jobs() const { return earlier_jobs_; }

  // Whether it is gone. Kills it when it has answered, or has spent more than `limit_seconds` on its job, or
  // a quarter of that on one sample.
  bool poll(double limit_seconds);

  // The time on its job, which leaves out the imports before it.
  [[nodiscard]] double seconds() const { return job_.began ? job_.clock.seconds() : 0; }
  [[nodiscard]] const std::string& phase() const { return job_.phase; }
  // The sample that it is in, or ended in.
  [[nodiscard]] std::optional<std::int64_t> sample() const { return job_.sample; }
  [[nodiscard]] bool is_stuck_in_sample() const { return job_.is_stuck_in_sample; }
  [[nodiscard]] bool timed_out() const { return job_.timed_out; }
  [[nodiscard]] platform::Exit exit() const { return process_->exit().value_or(platform::Exit{}); }
  // The user's files that it has read and not written, as they were then.
  [[nodiscard]] const Sources& sources() const { return job_.sources; }

  // At most one of these is set: its answer, the user's mistake, or an error that nothing caught.
  [[nodiscard]] const Json* result() const { return job_.result.get(); }
  [[nodiscard]] const std::optional<std::string>& bad_request() const { return job_.bad_request; }
  [[nodiscard]] const std::optional<std::string>& failure() const { return job_.failure; }

 private:
  void begin_if_ready();
  void hear(const std::string& name, const Json& event);

  struct Job {
    std::string line;
    platform::TextHandler on_text;
    platform::Stopwatch clock;
    bool began = false;
    bool timed_out = false;
    bool is_stuck_in_sample = false;
    std::string phase;
    std::optional<std::int64_t> sample;
    platform::Stopwatch phase_clock;
    Sources sources;
    std::unique_ptr<Json> result;
    std::optional<std::string> bad_request;
    std::optional<std::string> failure;
  };

  Job job_;
  std::shared_ptr<platform::Process> process_;
  bool ready_ = false;
  int earlier_jobs_ = 0;
};

}  // namespace assay::run
