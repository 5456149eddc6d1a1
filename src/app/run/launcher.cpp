#include "app/run/launcher.h"

#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "app/run/events.h"
#include "app/run/interpreter.h"

namespace assay::run {
namespace {

using platform::Process;

platform::Command worker_command(const WorkerSetup& setup, const std::string& role) {
  auto command = module_command(setup.python, "assay.worker", {role});
  command.environment.insert(setup.variables.begin(), setup.variables.end());
  command.environment["ASSAY_WARM_UP"] = setup.warm_up;
  return command;
}

class SpawningLauncher : public Launcher {
 public:
  explicit SpawningLauncher(const WorkerSetup& setup) : command_(worker_command(setup, "work")) {}

  void start(const std::shared_ptr<Process>& worker) override { worker->spawn(command_); }

 private:
  platform::Command command_;
};

class ForkingLauncher : public Launcher {
 public:
  ForkingLauncher(platform::EventLoop& loop, const WorkerSetup& setup)
      : loop_(loop), command_(worker_command(setup, "serve")) {}

  void start(const std::shared_ptr<Process>& worker) override {
    if (!server_) start_server();
    if (worker->fork_from(*server_)) {
      unborn_.push_back(worker);
    } else {
      worker->mark_exited(kUnknownExit);
      abandon_server();
    }
  }

  void tend() override {
    if (server_ && server_->finished()) abandon_server();
    std::erase_if(orphans_, [](const std::weak_ptr<Process>& orphan) {
      const auto worker = orphan.lock();
      if (worker && worker->output_ended()) worker->mark_exited(kUnknownExit);
      return !worker || worker->exit();
    });
  }

 private:
  // What the server prints is dropped: if its imports fail, its workers say why.
  void start_server() {
    const auto ignore = [](std::string_view /*text*/) {};
    const auto on_event = [this](const std::string& name, const Json& event) { hear(name, event); };
    server_ = std::make_unique<Process>(loop_, event_reader(on_event, ignore), ignore);
    server_->spawn(command_);
  }

  void hear(const std::string& name, const Json& event) {
    const int pid = event.value("pid", 0);
    if (name == "forked" && !unborn_.empty()) {  // in the order asked
      if (const auto worker = unborn_.front().lock()) worker->adopt(pid);
      children_[pid] = unborn_.front();
      unborn_.pop_front();
    } else if (name == "exited") {
      if (const auto worker = children_[pid].lock())
        worker->mark_exited({event.at("code"), event.at("signal")});
      children_.erase(pid);
    }
  }

  // Its children run on.
  void abandon_server() {
    server_.reset();
    orphans_.insert(orphans_.end(), unborn_.begin(), unborn_.end());
    for (const auto& [pid, child] : children_) orphans_.push_back(child);
    unborn_.clear();
    children_.clear();
  }

  platform::EventLoop& loop_;
  platform::Command command_;
  std::unique_ptr<Process> server_;
  std::deque<std::weak_ptr<Process>> unborn_;
  std::map<int, std::weak_ptr<Process>> children_;
  std::vector<std::weak_ptr<Process>> orphans_;
};

}  // namespace

std::unique_ptr<Launcher> spawning_launcher(const WorkerSetup& setup) {
  return std::make_unique<SpawningLauncher>(setup);
}

std::unique_ptr<Launcher> forking_launcher(platform::EventLoop& loop, const WorkerSetup& setup) {
  return std::make_unique<ForkingLauncher>(loop, setup);
}

}  // namespace assay::run
