// What is asked of a worker: which case, and how to run it.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace assay {

// The dtype of a file model that is run as its builder made it.
inline constexpr const char* kDtypeAsBuilt = "as_built";
// The suite whose models are single ops, named op:NAME.
inline constexpr const char* kOpsSuite = "ops";
// The suite whose models are generated programs, named fuzz:N.
inline constexpr const char* kFuzzSuite = "fuzz";

// One cell of the matrix.
struct CaseKey {
  std::string suite;   // timm, torchbench, huggingface, llm, ops, fuzz or file
  std::string model;   // for a file model, the argument as typed
  std::string dtype;   // float32, float16, bfloat16, amp_bf16, amp_fp16 or kDtypeAsBuilt; more for ops
  std::string mode;    // inference or training
  std::string device;  // cpu, cuda, xpu, ...

  auto operator<=>(const CaseKey&) const = default;
};

// The knobs of upstream's pass rule. They decide `upstream_status` and nothing else.
struct UpstreamRule {
  double tolerance = 1e-4;
  bool cosine = false;
  bool larger_multiplier = false;
  bool equal_nan = true;
  double iou_threshold = 0;  // 0: boolean masks must be equal

  bool operator==(const UpstreamRule&) const = default;
};

struct Settings {
  std::vector<std::string> checks = {"ops", "kernels", "rewrites", "program"};
  std::int64_t seed = 0;  // the first seed
  int seeds = 1;
  std::string oracle = "auto";        // where lanes live: auto or cpu
  std::vector<std::string> preloads;  // absolute paths, or module names

  // The model.
  int batch_size = 0;                  // 0: the suite's own
  std::string weights = "pretrained";  // or random
  std::string model_file;              // a file model's FILE.py[:BUILDER], or an LLM's folder, made absolute
  std::string torchbench_dir;
  std::string size;      // of an LLM: small, wide or full; empty: full for a checkpoint, else wide
  std::string quantize;  // empty, or a torchao recipe such as int8
  bool channels_last = false;
  bool eval_mode = false;   // keep the module in eval mode while training
  bool train_mode = false;  // train mode for a suite that trains in eval mode

  // The step.
  std::string loss = "cotangent";  // or upstream: the suite's own mean loss
  double loss_scale = 1;
  int iterations = 1;
  std::string optimizer;  // empty, sgd or adam
  bool tf32 = false;

  // The compiler.
  std::string backend = "inductor";
  std::vector<std::string> inductor_options;  // KEY=VALUE
  std::string compile_mode;
  std::string dynamic;      // empty, batch or all
  std::string export_mode;  // empty, export or aot_inductor
  bool freezing = false;
  bool cudagraphs = false;
  bool fullgraph = false;

  // The ops suite.
  int effort = 100;                   // samples in each case
  std::vector<std::int64_t> samples;  // only these, whatever the effort
  bool large = false;                 // also tensors past 2^31 and 2^32 elements

  UpstreamRule upstream_rule;

  bool operator==(const Settings&) const = default;
};

struct CaseRequest {
  CaseKey key;
  Settings settings;
  std::string evidence_dir;  // absolute; empty to keep no evidence
};

}  // namespace assay
