// Runs cases, each in a process of its own unless they are small, and tells listeners what happens.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "app/platform/command.h"
#include "app/run/fingerprint.h"
#include "core/results/case_result.h"

namespace assay::run {

// As the device of a case given to Engine's constructor: the accelerator if there is one, else the CPU.
// Stack::device_bytes then says which. A case with no suite asks only for its device to be checked.
inline constexpr const char* kAnyDevice = "ANY";

struct EngineOptions {
  std::string python;             // see find_interpreter
  platform::Variables variables;  // --env
  bool spawn = false;             // start each worker afresh, even where a fork server would work
  int jobs = 0;                   // 0: one for each core
  double timeout_seconds = 2000;
  std::vector<int> device_indices;  // among the visible devices; empty: all of them
  std::filesystem::path cache_dir;  // empty: under the user's cache folder
  bool cold = false;                // start from empty caches, and discard them
};

// What the pre-flight check found.
struct Stack {
  std::map<std::string, std::string> environment;  // safe to store and to show
  std::string fingerprint;                         // of the environment and the files of packages
  std::string builders;  // a hash of the part of that which turns generated source into binaries
  // By package, a hash of its files' names and sizes, then a colon, then one of their places and times.
  std::map<std::string, std::string> files;
  // For each model_label that cannot be built, a line that says so, with the nearest valid name.
  std::map<std::string, std::string> unknown_models;
  std::map<std::string, std::vector<std::int64_t>> device_bytes;  // by device type, then index
  std::map<std::string, std::vector<std::string>> op_names;       // as plan::OpNames, if any case is an op
};

class Listener {
 public:
  virtual ~Listener() = default;
  virtual void on_start(const CaseKey& /*key*/) {}
  virtual void on_phase(const CaseKey& /*key*/, const std::string& /*phase*/) {}
  // It ran out of memory beside others, and will start again alone.
  virtual void on_retry(const CaseKey& /*key*/) {}
  // The worker found a mistake of the user's. The case then finishes as model_fail_to_load.
  virtual void on_bad_request(const CaseKey& /*key*/, const std::string& /*message*/) {}
  // What a case read of the user's files, just before it finishes.
  virtual void on_sources(const Sources& /*sources*/) {}
  // Once for each case.
  virtual void on_finish(const CaseResult& /*result*/) {}
  // Several times a second.
  virtual void on_tick() {}
};

class Engine {
 public:
  // Starts Python and checks the devices, backends, preloads and model names of `cases`, which must share
  // their preloads. Throws UserError for all but an unknown model, which is the caller's to judge.
  Engine(const EngineOptions& options, const std::vector<CaseRequest>& cases);
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  [[nodiscard]] const Stack& stack() const;

  // Runs any of those cases, longest first, with logs and evidence under `folder`. Throws UserError when a
  // disk is full and platform::Interrupted after Ctrl-C; unfinished cases then finish as not_run, or not at
  // all.
  void run(const std::vector<CaseRequest>& cases, const std::filesystem::path& folder,
           const std::vector<Listener*>& listeners);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace assay::run
