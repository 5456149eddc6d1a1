#include "app/run/running_case.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "app/platform/system.h"
#include "core/explain/explain.h"

namespace assay::run {
namespace {

// A job scheduler signals a job's processes one by one, and may reach a worker first. If Assay is stopped
// within this time too, the case stays not_run and does not count as a crash.
constexpr double kStopGraceSeconds = 2;
// What a case leaks, such as loaded kernels, is freed only with its process.
constexpr int kMostCasesInAWorker = 256;

bool is_small(const Attempt& attempt) { return attempt.request.key.suite == kOpsSuite; }

// Also clears the evidence of an earlier attempt.
Json case_job(const Attempt& attempt) {
  CaseRequest request = attempt.request;
  const auto evidence = std::filesystem::absolute(attempt.run_folder / evidence_path_of(request.key));
  std::filesystem::remove_all(evidence);
  std::filesystem::create_directories(evidence);
  request.evidence_dir = evidence.string();
  return {{"job", "case"},
          {"request", request},
          {"lost_samples", attempt.lost_samples},
          {"free_host_bytes", attempt.request.settings.large ? platform::available_memory_bytes() : 0},
          {"environment", attempt.variables},
          {"cache_folder", attempt.cache_folder.string()},
          {"device_index", attempt.device_index ? Json(*attempt.device_index) : Json()},
          {"timeout", attempt.timeout_seconds}};
}

// Whether that ended the case or stopped one of its checks. Evidence that did not fit is only a note.
bool met_a_full_disk(const CaseResult& result) {
  static const RE2 kFull(
      "No space left on device|Disk quota exceeded|File too large|File size limit exceeded|not enough space "
      "on the disk");
  const auto says_so = [](const std::string& text) { return RE2::PartialMatch(text, kFull); };
  return says_so(result.error) || std::ranges::any_of(result.unchecked, says_so, &Unchecked::why);
}

void redact_result(CaseResult& result, const Redactor& redactor) {
  result.error = redactor.redact(result.error);
  result.upstream_detail = redactor.redact(result.upstream_detail);
  for (auto& note : result.notes) note = redactor.redact(note);
  for (auto& unchecked : result.unchecked) unchecked.why = redactor.redact(unchecked.why);
  for (auto& finding : result.findings) finding.reason = redactor.redact(finding.reason);
}

}  // namespace

bool may_share_worker(const Attempt& earlier, const Attempt& later) {
  return is_small(later) && !later.is_retry && earlier.request.key.suite == later.request.key.suite &&
         earlier.request.key.device == later.request.key.device && earlier.variables == later.variables &&
         earlier.device_index == later.device_index;
}

RunningCase::RunningCase(Attempt attempt, platform::EventLoop& loop, Launcher& launcher,
                         const Redactor& redactor, std::unique_ptr<Worker> spare)
    : attempt_(std::move(attempt)),
      redactor_(redactor),
      earlier_memory_kills_(platform::out_of_memory_kills()),
      log_(attempt_.run_folder / log_path_of(attempt_.request.key), redactor,
           attempt_.is_retry || !attempt_.lost_samples.empty() || attempt_.lost_a_shared_worker),
      worker_(std::move(spare)) {
  const auto on_text = [this](std::string_view text) { log_.add(text); };
  if (worker_) {
    worker_->take(case_job(attempt_), on_text);
  } else {
    worker_ = std::make_unique<Worker>(loop, launcher, case_job(attempt_), on_text);
  }
  log_.add(
      fmt::format("[assay: {}{}]\n", case_label(attempt_.request.key), attempt_.is_retry ? ", alone" : ""));
}

bool RunningCase::poll() {
  if (leaves_worker_fit()) return true;
  if (!worker_->poll(attempt_.timeout_seconds)) return false;
  const platform::Exit exit = worker_->exit();
  if (!died() || !(platform::was_stopped(exit) || exit.code == kUnknownExit.code)) return true;
  if (!since_stopped_) since_stopped_.emplace();
  return since_stopped_->seconds() > kStopGraceSeconds;
}

std::optional<std::string> RunningCase::new_phase() {
  if (worker_->phase() == reported_phase_) return std::nullopt;
  return reported_phase_ = worker_->phase();
}

CaseResult RunningCase::finish() {
  CaseResult result = outcome();
  result.key = attempt_.request.key;
  result.seconds = worker_->seconds();
  if (attempt_.is_retry)
    result.notes.emplace_back("Run again alone, after it was short of memory beside others.");
  if (attempt_.lost_a_shared_worker && attempt_.lost_samples.empty())
    result.notes.emplace_back("Run again in a new process, after one that had run other cases died in it.");
  if (met_a_full_disk(result)) result.status = status::kNotRun;
  redact_result(result, redactor_);

  result.log = log_path_of(result.key);
  log_.add(fmt::format("\n[assay: {}{}{}]\n", result.status, result.error.empty() ? "" : ": ", result.error));
  log_.close();
  std::error_code has_evidence;
  std::filesystem::remove(attempt_.run_folder / evidence_path_of(result.key), has_evidence);
  result.evidence_dir = has_evidence ? evidence_path_of(result.key) : "";
  return result;
}

bool RunningCase::may_have_lacked_memory(const CaseResult& result) const {
  return result.status == status::kOutOfMemory || was_killed();
}

std::optional<std::string> RunningCase::bad_request() const {
  const auto& message = worker_->bad_request();
  return message ? std::optional(redactor_.redact(*message)) : std::nullopt;
}

std::optional<std::int64_t> RunningCase::lost_sample() const {
  return died() || worker_->is_stuck_in_sample() ? worker_->sample() : std::nullopt;
}

// After an error, it may have lost its device or leaked its memory.
bool RunningCase::leaves_worker_fit() const {
  const Json* answer = worker_->result();
  if (answer == nullptr || !is_small(attempt_) || worker_->earlier_jobs() + 1 >= kMostCasesInAWorker)
    return false;
  return answer->is_object() && answer->value("error", Json("")) == Json("");
}

// Assay itself ends a worker that has answered or run out of time.
bool RunningCase::died() const {
  return worker_->result() == nullptr && !worker_->bad_request() && !worker_->failure() &&
         !worker_->timed_out();
}

bool RunningCase::was_killed() const { return died() && platform::was_killed_outright(worker_->exit()); }

CaseResult RunningCase::outcome() const {
  if (const Json* answer = worker_->result()) {
    try {
      auto result = answer->get<CaseResult>();
      if (result.status != status::kNotRun) return result;
      return {.status = status::kInfraError, .error = "BadResult: it has no status"};
    } catch (const std::exception& error) {
      return {.status = status::kInfraError, .error = fmt::format("BadResult: {}", error.what())};
    }
  }
  if (const auto& mistake = worker_->bad_request()) {
    return {.status = status::kModelFailToLoad, .error = "BadRequest: " + *mistake};
  }
  if (const auto& error = worker_->failure()) return {.status = status::kInfraError, .error = *error};

  const auto when = worker_->phase().empty() ? ""
                    : worker_->sample()      ? " in " + worker_->phase()
                                             : fmt::format(" in the {} phase", worker_->phase());
  if (worker_->timed_out()) {
    const double limit =
        attempt_.timeout_seconds * (worker_->is_stuck_in_sample() ? kShareOfTimeForASample : 1);
    return {.status = status::kTimeout,
            .error = fmt::format("Timeout: still running{} after {} s", when, limit)};
  }
  if (was_killed() && platform::out_of_memory_kills() > earlier_memory_kills_) {
    return {.status = status::kOutOfMemory, .error = "OutOfMemory: the system killed the worker" + when};
  }
  return {.status = status::kInfraError,
          .error = fmt::format("WorkerDied: the worker {}{}", platform::describe(worker_->exit()), when)};
}

}  // namespace assay::run
