// Writes a made-up run of the size of ten nightly runs, for report_scale.py to time.
//
//   make_large_run FOLDER [MODELS]
//
// Each model has ten cases of 120 distinct calls. About one case in ten is wrong, one in four has an
// imprecise finding, and one in forty crashes.
#include <fmt/core.h>

#include <array>
#include <random>
#include <utility>

#include "app/store/store.h"

namespace {

using assay::CaseResult;
using assay::Finding;
using assay::Outcome;

constexpr int kDistinctModels = 200;  // a nightly run; the others repeat their shapes
constexpr int kCallsPerCase = 120;
constexpr int kOps = 30;
constexpr std::array kDtypes{"float32", "float16", "bfloat16", "amp_bf16", "amp_fp16"};

assay::TensorFacts image(const std::string& dtype, std::int64_t channels, std::int64_t side) {
  return {dtype, {8, channels, side, side}, {channels * side * side, side * side, side, 1}, 64};
}

void add_finding(CaseResult& result, const assay::Call& call) {
  for (const Finding& finding : result.findings) {
    if (finding.ops == call.ops) return;
  }
  const bool eager = call.check == "ops";
  const bool wrong = call.outcome == Outcome::kWrong;
  Finding finding{.grade = wrong ? assay::Grade::kWrong : assay::Grade::kImprecise,
                  .side = eager ? assay::Side::kEager : assay::Side::kCompiled,
                  .stage = eager ? assay::Stage::kOp : assay::Stage::kKernel,
                  .ops = call.ops,
                  .module = call.module,
                  .source = "layers.py:115",
                  .score = call.score,
                  .gate = "rms",
                  .reason = "the error is larger than rounding allows",
                  .inputs = call.inputs,
                  .output = call.inputs.front(),
                  .errors = {.wrong = 2450,
                             .total = 100352,
                             .patterns = {"every 4th index of axis 1"},
                             .rows = 16,
                             .columns = 48}};
  finding.errors.worst.assign(5, {{0, 1, 2, 3}, "0.5078", "-1.25"});
  for (int cell = 0; cell < 16 * 48; ++cell) finding.errors.cells.push_back(cell % 4 == 1 ? 100 : 0);
  result.findings.insert(wrong ? result.findings.begin() : result.findings.end(), std::move(finding));
  if (wrong) result.status = assay::status::kFailAccuracy;
}

assay::Call made_up_call(const CaseResult& result, int model, int position, std::mt19937& random) {
  const std::string& dtype = result.key.dtype;
  const int op = position / 2 % kOps;
  const std::int64_t side = (model % 3 == 0 ? 112 : 128) >> (position * 5 / kCallsPerCase);
  const std::int64_t channels = 8 * (1 + static_cast<std::int64_t>(random() % 128));
  assay::Call call{.check = position % 2 == 0 ? "ops" : "kernels",
                   .ops = {fmt::format("aten.op{}", op)},
                   .module = fmt::format("blocks.{}.conv", position),
                   .inputs = {image(dtype, channels, side), {dtype, {channels}, {1}, 64}},
                   .score = 0.3 + static_cast<double>(random() % 100) / 100,
                   .position = position / 2};
  if (call.check == "kernels") {
    call.ops.push_back(fmt::format("aten.op{}", random() % kOps));
    if (op == 3 && model % 30 == 1) call.outcome = Outcome::kWrong;
  } else if (op == 28 && dtype == "bfloat16" && side * side % 4 != 0) {
    call.outcome = Outcome::kWrong;
  } else if (op == 5 && result.key.mode == "training" && dtype != "float32" && model % 8 < 5) {
    call.outcome = Outcome::kImprecise;
  }
  if (call.outcome != Outcome::kSound) call.score *= 100;
  return call;
}

CaseResult made_up_case(int model, const char* dtype, const char* mode) {
  CaseResult result{
      .key = {"timm", fmt::format("model_{}", model), dtype, mode, "cuda"},
      .status = assay::status::kPass,
      .upstream_status = assay::status::kPass,
      .seconds = 61.5,
      .coverage = {{"ops", {900, 900}}, {"kernels", {410, 410}}, {"rewrites", {1, 1}}, {"program", {1, 1}}},
      .weights = "pretrained",
      .batch_size = 8,
      .phase_seconds = {{"load", 2.25}, {"eager", 0.75}, {"compile", 45.5}, {"audit", 13}},
      .counters = {{"unique_graphs", 1}, {"graph_breaks", 0}, {"calls_captured", 412}},
      .peak_host_bytes = 3'100'000'000,
      .log = fmt::format("logs/timm-model_{}-{}-{}.log", model, dtype, mode)};
  if (model % 40 == 7) {
    result.status = assay::status::kFailToRun;
    result.error = fmt::format("RuntimeError: no kernel for buf{} in /cache/{}.py", model, result.key.model);
    return result;
  }
  std::mt19937 random(model % kDistinctModels);
  for (int position = 0; position < kCallsPerCase; ++position) {
    result.calls.push_back(made_up_call(result, model, position, random));
    if (result.calls.back().outcome != Outcome::kSound) add_finding(result, result.calls.back());
  }
  return result;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const int models = argc > 2 ? std::stoi(argv[2]) : 2000;
  auto store = assay::Store::create(argv[1], {.environment = {{"torch", "made up"}}});
  std::vector<CaseResult> batch;
  for (int model = 0; model < models; ++model) {
    for (const char* mode : {"inference", "training"}) {
      for (const char* dtype : kDtypes) batch.push_back(made_up_case(model, dtype, mode));
    }
    if (model % 100 == 99 || model == models - 1) store.save_all(std::exchange(batch, {}));
  }
}
