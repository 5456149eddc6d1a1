#include "app/run/worker_variables.h"

#include <re2/re2.h>

#include <algorithm>

#include "app/platform/system.h"
#include "app/run/secrets.h"
#include "app/text/strings.h"

namespace assay::run {
namespace {

constexpr int kMostMathThreads = 8;
constexpr int kFewestCompileJobs = 4;
constexpr int kMostCompileJobs = 32;

// The number of threads decides the order of a sum and the code that Inductor generates, so it follows the
// machine and never -j.
platform::Variables numeric_defaults() {
  return {{"OMP_NUM_THREADS", std::to_string(std::min(platform::usable_cores(), kMostMathThreads))},
          {"PYTHONHASHSEED", "0"}};
}

platform::Variables speed_defaults(int jobs) {
  const int cores = platform::usable_cores();
  // A case compiles for only part of its time, so a few compile jobs each keep the cores busy.
  const int compile_jobs = std::min({std::max(cores / jobs, kFewestCompileJobs), cores, kMostCompileJobs});
  return {{"OMP_WAIT_POLICY", "PASSIVE"},  // an idle thread that spins takes a core from another case
          {"KMP_BLOCKTIME", "0"},
          {"THP_MEM_ALLOC_ENABLE",
           "1"},  // lanes are large and short-lived, so page faults are much of their cost
          {"OPENBLAS_NUM_THREADS", "1"},  // NumPy would start threads in the fork server
          {"TORCHINDUCTOR_COMPILE_THREADS", std::to_string(compile_jobs)},
          // By default each case starts a new interpreter for its compile pool, which imports PyTorch again.
          {"TORCHINDUCTOR_WORKER_START", platform::can_fork() ? "fork" : "subprocess"},
          {"TORCH_WARM_POOL", "0"},
          {"SYMPY_CACHE_SIZE", "none"},
          // The machine code is the same without these by-products.
          {"TRITON_DISABLE_LINE_INFO", "1"},
          {"TRITON_STORE_BINARY_ONLY", "1"},
          {"PYTHONUNBUFFERED", "1"}};
}

bool affects_only_speed(const std::string& name) {
  static const RE2 kSpeed(
      R"(\w+_CACHE_DIR|TORCHINDUCTOR_(?:COMPILE_THREADS|WORKER_START)|OMP_WAIT_POLICY|THP_MEM_ALLOC_ENABLE)");
  return RE2::FullMatch(name, kSpeed);
}

}  // namespace

std::string effective_variable(const platform::Variables& given, const std::string& name) {
  const auto found = given.find(name);
  return found == given.end() ? platform::environment_variable(name) : found->second;
}

platform::Variables recorded_variables(const platform::Variables& given) {
  auto all = given;
  all.merge(platform::environment());
  all.merge(numeric_defaults());
  platform::Variables recorded;
  for (const auto& [name, value] : all) {
    if (affects_only_speed(name) || !(given.contains(name) || is_allow_listed(name, value))) continue;
    recorded["env." + name] = recorded_value(name, value);
  }
  return recorded;
}

platform::Variables worker_variables(const platform::Variables& given, int jobs) {
  auto defaults = numeric_defaults();
  defaults.merge(speed_defaults(jobs));
  const auto inherited = platform::environment();
  std::erase_if(defaults, [&](const auto& entry) { return inherited.contains(entry.first); });
  auto variables = given;
  variables.merge(defaults);
  return variables;
}

platform::Variables device_variables(const platform::Variables& given, const std::string& device, int index) {
  if (device != "cuda" && device != "xpu") return {};
  const std::string name = device == "cuda" ? "CUDA_VISIBLE_DEVICES" : "ZE_AFFINITY_MASK";
  // A scheduler may have granted only some devices, and workers must stay among those.
  const auto granted = effective_variable(given, name);
  const auto entries = split_on(granted, ",");
  const auto position = static_cast<std::size_t>(index);
  return {{name, position < entries.size() ? std::string(entries[position]) : std::to_string(index)}};
}

}  // namespace assay::run
