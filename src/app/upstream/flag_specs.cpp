// Every flag of upstream's parser, and what becomes of it here.
#include <vector>

#include "app/upstream/flags.h"

namespace assay::upstream {
namespace {

struct FlagGroup {
  Support support;
  std::string_view remark;
  // Each holds one flag's names; a final "=" means that it takes a value.
  std::vector<std::string_view> flags;
};

std::vector<FlagGroup> flag_groups() {
  using enum Support;
  // clang-format off
  return {
      {kAccepted, "",
       {"--accuracy", "--training", "--inference", "--float32", "--float16", "--bfloat16", "--amp", "--amp-dtype=",
        "--devices --device -d=", "--device-index=", "--iterations=", "--only=", "--backend=", "--inductor",
        "--export", "--export-aot-inductor", "--inductor-compile-mode=", "--inductor-config -c=",
        "--cold-start-latency --cold_start_latency", "--filter -k=", "--exclude -x=", "--exclude-exact=",
        "--no-skip", "--fast -f", "--total-partitions=", "--partition-id=", "--timeout=", "--output=",
        "--output-directory=", "--retain-output", "--disable-output", "--tag=", "--batch-size --batch_size=",
        "--batch-size-file=", "--dynamic-shapes", "--dynamic-batch-only", "--disable-cudagraphs", "--freezing",
        "--channels-last", "--cosine", "--use-eval-mode", "--nopython", "--skip-accuracy-check", "--threads -t=",
        "--disable-split-reductions", "--disable-persistent-reductions", "--disable-divisible-by-16",
        "--progress"}},
      // These change nothing in upstream's accuracy runs either.
      {kAccepted, "",
       {"--repeat -n=", "--iterations-per-run=", "--skip-fp64-check", "--dashboard", "--deterministic",
        "--no-translation-validation", "--suppress-errors", "--randomize-input", "--collect-outputs",
        "--use-warm-peak-memory --use_warm_peak_memory", "--quiet -q", "--inductor-settings"}},
      {kIgnored, "starts from empty caches, but turns on no translation validation",
       {"--ci"}},
      {kIgnored, "runs no minifier; `assay repro RUN CAUSE --out DIR` writes a minimal script", {"--minify"}},
      {kIgnored, "prints nothing more; `assay explain RUN` has the details",
       {"--verbose -v", "--explain", "--stats", "--timing", "--print-memory", "--print-compilation-time",
        "--print-dataframe-summary", "--print-graph-breaks", "--log-graph-breaks",
        "--generate-aot-autograd-stats"}},
      {kIgnored, "has no effect: it is about timing and profiling",
       {"--dump-raw-metrics", "--baseline=", "--export-profiler-trace",
        "--profiler-trace-name --profiler_trace_name=", "--profile-details", "--export-perfdoctor",
        "--profile_dynamo_cache_lookup --profile-dynamo-cache-lookup", "--snapshot-memory --snapshot_memory"}},
      {kIgnored, "has no effect: each case is compiled once", {"--warm-start-latency --warm_start_latency"}},
      {kIgnored, "writes no file, so there will be nothing to compare with", {"--save-model-outputs-to="}},
    {kUnchecked, "asks for a bitwise check that Assay does not make, so a sound case is inconclusive",
     {"--compare-model-outputs-with=", "--batch-invariant"}},
      {kRefused, "Assay checks accuracy and measures no speed; keep upstream's script for performance runs",
       {"--performance"}},
      {kRefused, "Assay has no per-model tolerance to extract; use --accuracy", {"--tolerance"}},
      {kRefused, "Assay runs each case in one process on one device",
       {"--multiprocess", "--ddp", "--fsdp", "--optimize-ddp-mode=", "--distributed-master-port="}},
      {kRefused, "Assay cannot compile or run a model that way",
       {"--optimus=", "--quantization=", "--aot-precompile", "--export-nativert", "--torchscript-jit-trace",
        "--xla", "--trace-on-xla", "--xla-tolerance=", "--prims-nvfuser", "--nvfuser", "--nnc",
        "--speedup-dynamo-ts", "--speedup-fx2trt", "--speedup-fx2trt-fp16", "--compiled-autograd",
        "--unbacked-batch-only", "--compare-backed-unbacked", "--propagate-real-tensors", "--specialize-int",
        "--enable-activation-checkpointing", "--caching-precompile", "--part=",
        "--per_process_memory_fraction="}},
      {kRefused, "it is not an accuracy check",
       {"--coverage", "--overhead", "--print-fx", "--print-aten-ops", "--nothing", "--log-conv-args",
        "--log-operator-inputs", "--recompile-profiler --recompile_profiler", "--find-batch-sizes"}},
      {kRefused, "run each branch, then compare them with `assay diff OLD NEW`", {"--diff-branch="}},
      {kOwn, "whose status is printed and written: assay (default) or upstream", {"--rule="}},
      {kOwn, "expectations, as a file or folder; the exit code is then 1 if they are not met", {"--expect="}},
      {kOwn, "the RUN folder to keep (default: a new one under assay-runs)", {"--out="}},
      {kOwn, "the folder of upstream's YAML files and model lists", {"--suite-config="}},
      {kOwn, "a TorchBench checkout", {"--torchbench="}},
      {kOwn, "pretrained (default) or random", {"--weights="}},
      {kOwn, "a file or module to import in each worker first; repeatable", {"--preload="}},
      {kOwn, "some of ops,kernels,rewrites,program (default: all)", {"--checks="}},
      {kOwn, "how many cases run at once", {"--jobs -j="}},
      {kOwn, "the workers' interpreter", {"--python="}},
  };
  // clang-format on
}

}  // namespace

std::span<const FlagSpec> flag_specs() {
  static const std::vector<FlagSpec> specs = [] {
    std::vector<FlagSpec> all;
    for (const FlagGroup& group : flag_groups()) {
      for (const std::string_view flag : group.flags) {
        all.push_back({flag.substr(0, flag.find('=')), flag.ends_with('='), group.support, group.remark});
      }
    }
    return all;
  }();
  return specs;
}

}  // namespace assay::upstream
