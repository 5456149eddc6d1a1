#include "app/run/engine.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "app/platform/interrupt.h"
#include "app/platform/system.h"
#include "app/run/cache.h"
#include "app/run/interpreter.h"
#include "app/run/lost_samples.h"
#include "app/run/preflight.h"
#include "app/run/running_case.h"
#include "app/run/stored_code.h"
#include "app/run/timings.h"
#include "app/run/worker_variables.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::run {
namespace {

int job_count(const EngineOptions& options) {
  return options.jobs > 0 ? options.jobs : platform::usable_cores();
}

std::string warm_up_for(const std::vector<CaseRequest>& cases, const Cache& cache) {
  std::set<std::string> suites;
  std::set<std::string> devices;
  std::set<std::string> compiled_devices;
  for (const auto& [key, settings, evidence_dir] : cases) {
    devices.insert(key.device);
    suites.insert(key.suite);
    const bool compiles = !key.suite.empty() && settings.checks != std::vector<std::string>{"ops"};
    if (compiles && settings.backend == "inductor") compiled_devices.insert(key.device);
  }
  return json_line({{"suites", suites},
                    {"devices", devices},
                    {"inductor_devices", compiled_devices},
                    {"toolchains", cache.toolchains().string()}});
}

std::vector<DeviceRoom> device_room(const Stack& stack, const std::vector<int>& chosen) {
  std::vector<DeviceRoom> devices;
  for (const auto& [type, sizes] : stack.device_bytes) {
    const auto count = static_cast<int>(sizes.size());
    for (const int index : chosen) {
      if (count == 0 || index < count) continue;
      throw UserError(fmt::format("--device-index {} is out of range: there {} {}, counted from 0", index,
                                  count == 1 ? "is" : "are", counted(count, "visible " + type + " device")));
    }
    for (int index = 0; index < count; ++index) {
      if (!chosen.empty() && std::ranges::find(chosen, index) == chosen.end()) continue;
      devices.push_back({.type = type, .index = index, .bytes = sizes[index]});
    }
  }
  return devices;
}

// The workers of the cases that have just ended.
class SpareWorkers {
 public:
  void keep(const Attempt& ended, std::unique_ptr<Worker> worker) {
    spares_.emplace_back(ended, std::move(worker));
  }

  std::unique_ptr<Worker> take_for(const Attempt& next) {
    for (auto& [ended, worker] : spares_) {
      if (worker && may_share_worker(ended, next)) return std::move(worker);
    }
    return nullptr;
  }

 private:
  std::vector<std::pair<Attempt, std::unique_ptr<Worker>>> spares_;
};

}  // namespace

struct Engine::Parts {
  Parts(const EngineOptions& chosen, const std::vector<CaseRequest>& cases)
      : options(chosen),
        redactor(chosen.variables, platform::environment()),
        cache(chosen.cache_dir, chosen.cold) {
    const int jobs = std::clamp(static_cast<int>(cases.size()), 1, job_count(options));
    WorkerSetup setup{.python = find_interpreter(options.python),
                      .variables = cache.start_up_variables(),
                      .warm_up = warm_up_for(cases, cache)};
    setup.variables.merge(worker_variables(options.variables, jobs));

    Preflight preflight;
    if (!options.spawn && platform::can_fork()) {
      launcher = forking_launcher(loop, setup);
      preflight = run_preflight(loop, *launcher, setup, options, cases);
    }
    // Some libraries touch the device as they are imported, and then no fork can use it.
    if (!preflight.stack) {
      const auto fork_failure = preflight.failure;
      launcher = spawning_launcher(setup);
      preflight = run_preflight(loop, *launcher, setup, options, cases);
      if (!preflight.stack) throw UserError(preflight.failure);
      if (!fork_failure.empty()) {
        fmt::print(stderr, "assay: starting each worker afresh, since a forked one failed: {}\n",
                   redactor.redact(fork_failure));
      }
    }
    stack = std::move(*preflight.stack);
    devices = device_room(stack, options.device_indices);
  }

  [[nodiscard]] Attempt attempt_at(const CaseRequest& request, const Admission& admission,
                                   const std::filesystem::path& folder) const {
    Attempt attempt{.request = request,
                    .run_folder = folder,
                    .variables = cache.variables(stack.builders),
                    .cache_folder = cache.root(),
                    .timeout_seconds = options.timeout_seconds,
                    .is_retry = admission.is_retry};
    if (admission.device_index && stack.device_bytes.at(request.key.device).size() > 1) {
      auto mask = device_variables(options.variables, request.key.device, *admission.device_index);
      if (mask.empty()) attempt.device_index = admission.device_index;
      attempt.variables.merge(mask);
    }
    return attempt;
  }

  EngineOptions options;
  Redactor redactor;
  Cache cache;
  platform::EventLoop loop;
  std::unique_ptr<Launcher> launcher;
  Stack stack;
  std::vector<DeviceRoom> devices;
};

Engine::Engine(const EngineOptions& options, const std::vector<CaseRequest>& cases) {
  platform::catch_interrupts();
  // With --failed-in or --resume, a stored run has chosen some of these.
  std::set<std::string> code{options.python};
  if (!options.cache_dir.empty()) code.insert(absolute(options.cache_dir).string());
  std::ranges::copy(code_named_in(options.variables), std::inserter(code, code.end()));
  for (const auto& request : cases)
    std::ranges::copy(code_named_in(request.settings), std::inserter(code, code.end()));
  try {
    refuse_stored_code({code.begin(), code.end()});
    parts_ = std::make_unique<Parts>(options, cases);
  } catch (const UserError& error) {
    // Under Slurm, this message is kept in the run folder.
    throw UserError(Redactor(options.variables, platform::environment()).redact(error.what()));
  }
}

Engine::~Engine() = default;

const Stack& Engine::stack() const { return parts_->stack; }

void Engine::run(const std::vector<CaseRequest>& cases, const std::filesystem::path& folder,
                 const std::vector<Listener*>& listeners) {
  Timings timings(parts_->cache.timings());
  std::vector<Demand> demands;
  demands.reserve(cases.size());
  for (const auto& request : cases) demands.push_back(timings.demand(request));
  Scheduler scheduler(std::move(demands), {.jobs = job_count(parts_->options),
                                           .host_bytes = platform::available_memory_bytes(),
                                           .devices = parts_->devices});
  const auto tell = [&](auto event, const auto&... facts) {
    for (Listener* listener : listeners) (listener->*event)(facts...);
  };
  std::string full_disk_log;
  std::map<std::size_t, LostSamples> lost;
  std::vector<std::pair<std::size_t, Attempt>> restarts;  // they keep their place in the scheduler
  SpareWorkers spares;
  const auto conclude = [&](std::size_t id, RunningCase& ended) {
    CaseResult result = ended.finish();
    if (ended.lost_a_shared_worker()) {
      restarts.emplace_back(id, ended.attempt()).second.lost_a_shared_worker = true;
      return;
    }
    // Beside other cases, a lack of memory need not be the sample's doing.
    const bool is_alone = ended.attempt().is_retry || cases.size() == 1 || job_count(parts_->options) == 1;
    const auto sample =
        is_alone || !ended.may_have_lacked_memory(result) ? ended.lost_sample() : std::nullopt;
    if (sample && lost[id].add(*sample, result)) {
      restarts.emplace_back(id, ended.attempt()).second.lost_samples = lost[id].numbers();
      return;
    }
    if (scheduler.release(id) && ended.may_have_lacked_memory(result)) {
      lost.erase(id);
      scheduler.retry_alone(id);
      tell(&Listener::on_retry, result.key);
      return;
    }
    result = lost[id].added_to(std::move(result));
    if (const auto mistake = ended.bad_request()) tell(&Listener::on_bad_request, result.key, *mistake);
    if (result.status == status::kNotRun) full_disk_log = (folder / result.log).string();
    timings.record(cases[id], result);
    tell(&Listener::on_sources, ended.sources());
    tell(&Listener::on_finish, result);
    if (auto worker = ended.spare_worker()) spares.keep(ended.attempt(), std::move(worker));
  };

  std::map<std::size_t, RunningCase> running;
  while (!scheduler.done()) {
    while (const auto admission = scheduler.admit()) {
      const CaseRequest& request = cases[admission->id];
      const Attempt attempt = parts_->attempt_at(request, *admission, folder);
      running.try_emplace(admission->id, attempt, parts_->loop, *parts_->launcher, parts_->redactor,
                          spares.take_for(attempt));
      tell(&Listener::on_start, request.key);
    }
    spares = {};
    parts_->loop.wait();
    parts_->launcher->tend();
    // First, because a scheduler that stops a job signals its workers too, and that is no crash of theirs.
    platform::throw_if_interrupted();
    for (auto entry = running.begin(); entry != running.end();) {
      auto& [id, one] = *entry;
      if (const auto phase = one.new_phase()) tell(&Listener::on_phase, cases[id].key, *phase);
      const bool ended = one.poll();
      if (ended) conclude(id, one);
      entry = ended ? running.erase(entry) : std::next(entry);
    }
    for (auto& [id, attempt] : std::exchange(restarts, {}))
      running.try_emplace(id, std::move(attempt), parts_->loop, *parts_->launcher, parts_->redactor);
    tell(&Listener::on_tick);
  }
  timings.save();
  if (!full_disk_log.empty()) throw UserError(fmt::format("a disk is full, as {} shows", full_disk_log));
}

}  // namespace assay::run
