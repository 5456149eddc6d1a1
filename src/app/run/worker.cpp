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
    : job_{.line = json_line(job), .on_text = std::move(on_text)} {
  const auto on_event = [this](const std::string& name, const Json& event) { hear(name, event); };
  const auto pass_on = [this](std::string_view text) { job_.on_text(text); };
  process_ = std::make_shared<platform::Process>(loop, event_reader(on_event, pass_on), pass_on);
  launcher.start(process_);
}

Worker::~Worker() = default;

void Worker::take(const Json& job, platform::TextHandler on_text) {
  job_ = {.line = json_line(job), .on_text = std::move(on_text)};
  ++earlier_jobs_;
  begin_if_ready();
}

// A worker without its job exits when Assay does, so there is no moment at which it could be left behind.
void Worker::begin_if_ready() {
  if (!ready_ || job_.began || !process_->is_guarded()) return;
  process_->send_input(std::move(job_.line));
  job_.began = true;
  job_.clock = {};
}

bool Worker::poll(double limit_seconds) {
  begin_if_ready();
  const bool answered = job_.result || job_.bad_request || job_.failure;
  if (!answered && !job_.timed_out && !process_->exit() &&
      job_.clock.seconds() > (job_.began ? limit_seconds : kStartUpSeconds)) {
    job_.timed_out = true;
    if (!process_->is_guarded()) process_->mark_exited({});  // it was never forked
  }
  if (!answered && !job_.timed_out && !process_->exit() && job_.sample &&
      job_.phase_clock.seconds() > limit_seconds * kShareOfTimeForASample) {
    job_.timed_out = job_.is_stuck_in_sample = true;
  }
  if (answered || job_.timed_out) process_->kill();
  return process_->finished();
}

void Worker::hear(const std::string& name, const Json& event) {
  if (name == "ready") ready_ = true;
  if (name == "phase") {
    job_.phase = event.value("phase", "");
    job_.sample = sample_in(job_.phase);
    job_.phase_clock = {};
  }
  if (name == "read") job_.sources.emplace(event.value("path", ""), source_digest(event.value("path", "")));
  if (name == "wrote") job_.sources.erase(event.value("path", ""));
  if (name == "result") job_.result = std::make_unique<Json>(event.at("result"));
  if (name == "bad_request") job_.bad_request = event.value("message", "");
  if (name == "failure") job_.failure = event.value("message", "");
}

}  // namespace assay::run
