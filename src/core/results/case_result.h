// What became of one case.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/results/case.h"
#include "core/results/finding.h"
#include "core/results/unchecked.h"

namespace assay {

// The suite of a case that is a running program. Its model is the command.
inline constexpr const char* kExecSuite = "exec";

// Statuses are text, because imported ones are kept as written.
namespace status {
inline constexpr const char* kPass = "pass";
inline constexpr const char* kFailAccuracy = "fail_accuracy";
inline constexpr const char* kInconclusive = "inconclusive";
inline constexpr const char* kFailToRun = "fail_to_run";
inline constexpr const char* kEagerFailToRun = "eager_fail_to_run";
inline constexpr const char* kModelFailToLoad = "model_fail_to_load";
inline constexpr const char* kOutOfMemory = "OOM";
inline constexpr const char* kTimeout = "timeout";
inline constexpr const char* kInfraError = "infra_error";
inline constexpr const char* kSkipped = "skipped";
inline constexpr const char* kNotRun = "not_run";
}  // namespace status

struct Coverage {
  std::int64_t judged = 0;
  std::int64_t total = 0;
};

// The calls that a running program made of one op, or of its compiled graphs.
struct Sampled {
  std::int64_t calls = 0;
  std::int64_t judged = 0;    // those that sampling chose, which are then obligations
  std::int64_t distinct = 0;  // by source line, layer, shapes and settings

  Sampled& operator+=(const Sampled& other) {
    calls += other.calls;
    judged += other.judged;
    distinct += other.distinct;
    return *this;
  }
};

enum class Outcome { kSound, kImprecise, kWrong };

// The judged calls of one op or kernel that share a signature and an outcome.
struct Call {
  std::string check;             // ops or kernels
  std::vector<std::string> ops;  // one for an eager op; all that a kernel's buffer was computed through
  std::string module;            // of the first call
  bool backward = false;
  std::vector<TensorFacts> inputs;  // at most the first three
  Outcome outcome = Outcome::kSound;
  double score = 0;  // the highest
  int position = 0;  // of the first call, counted along its check
  int count = 1;
};

struct CaseResult {
  CaseKey key;
  std::string status = status::kNotRun;
  std::string upstream_status;  // empty when the rule was not applied
  std::string upstream_detail;  // upstream's RMSE line for the tensor that failed its rule
  std::string error;            // for a case that did not finish: "Type: message"
  double seconds = 0;

  std::map<std::string, Coverage> coverage;  // by check
  std::vector<Unchecked> unchecked;
  std::vector<Finding> findings;  // worst first
  std::vector<std::string> notes;
  std::map<std::string, Sampled> sampling;  // by op; only for a running program

  std::string built_dtype;  // what kDtypeAsBuilt turned out to be
  std::string weights;      // pretrained or random, as really used
  int batch_size = 0;
  std::map<std::string, double> phase_seconds;   // load, eager, compile, audit
  std::map<std::string, std::int64_t> counters;  // Dynamo's: unique_graphs, graph_breaks, ...
  std::int64_t peak_host_bytes = 0;
  std::int64_t peak_device_bytes = 0;

  // Relative to the run folder, with forward slashes; set by the supervisor.
  std::string log;
  std::string evidence_dir;

  std::vector<std::string> history;  // statuses that an imported thread gave earlier, oldest first

  // By far the largest part, so the store keeps it apart and loads it on request.
  std::vector<Call> calls;
};

}  // namespace assay
