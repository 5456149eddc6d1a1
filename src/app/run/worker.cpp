#include "app/run/worker.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "app/run/lost_samples.h"

namespace assay::run {
namespace {

// Importing PyTorch from a cold network file system takes minutes.
constexpr double kStartUpSeconds = 900;

}  // namespace

Worker::Worker(platform::EventLoop& loop, Launcher& launcher, const Json& job, platform::TextHandler on_text)
    : job_(json_line(job)) {
  auto events =
      event_reader([this](const std::string& name, const Json& event) { hear(name, event); }, on_text);
  process_ = std::make_shared<platform::Process>(loop, std::move(events), std::move(on_text));
  launcher.start(process_);
}

Worker::~Worker() = default;

bool Worker::poll(double limit_seconds) {
  // A worker without its job exits when Assay does, so there is no moment at which it could be left behind.
  if (ready_ && !began_ && process_->is_guarded()) {
    process_->finish_input(std::move(job_));
    began_ = true;
    clock_ = {};
  }
  const bool answered = result_ || bad_request_ || failure_;
  if (!answered && !timed_out_ && !process_->exit() &&
      clock_.seconds() > (began_ ? limit_seconds : kStartUpSeconds)) {
    timed_out_ = true;
    if (!process_->is_guarded()) process_->mark_exited({});  // it was never forked
  }
  if (!answered && !timed_out_ && !process_->exit() && sample_ &&
      phase_clock_.seconds() > limit_seconds * kShareOfTimeForASample) {
    timed_out_ = is_stuck_in_sample_ = true;
  }
  if (answered || timed_out_) process_->kill();
  return process_->finished();
}

void Worker::hear(const std::string& name, const Json& event) {
  if (name == "ready") ready_ = true;
  if (name == "phase") {
    phase_ = event.value("phase", "");
    sample_ = sample_in(phase_);
    phase_clock_ = {};
  }
  if (name == "read") sources_.emplace(event.value("path", ""), source_digest(event.value("path", "")));
  if (name == "wrote") sources_.erase(event.value("path", ""));
  if (name == "result") result_ = std::make_unique<Json>(event.at("result"));
  if (name == "bad_request") bad_request_ = event.value("message", "");
  if (name == "failure") failure_ = event.value("message", "");
}

}  // namespace assay::run
