// The two ways to start a worker.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "app/platform/process.h"

namespace assay::run {

// Of a worker whose fork server died: only a parent learns how its child exited.
inline constexpr platform::Exit kUnknownExit{.code = -1};

struct WorkerSetup {
  std::filesystem::path python;
  platform::Variables variables;
  std::string warm_up;  // JSON: what to import and compute before the job is known
};

class Launcher {
 public:
  virtual ~Launcher() = default;
  virtual void start(const std::shared_ptr<platform::Process>& worker) = 0;
  // To be called after each turn of the event loop.
  virtual void tend() {}
};

// Each worker is a new interpreter.
std::unique_ptr<Launcher> spawning_launcher(const WorkerSetup& setup);

// Each worker is a fork of one server that has done the imports. A server that dies is replaced.
std::unique_ptr<Launcher> forking_launcher(platform::EventLoop& loop, const WorkerSetup& setup);

}  // namespace assay::run
