#include "core/results/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string_view>

#include "core/user_error.h"

// nlohmann's own macro defines inline functions, which would put its whole header into every includer.
#define ASSAY_READ_FIELD(field) \
  if (const auto found = json.find(#field); found != json.end()) found->get_to(value.field);
#define ASSAY_WRITE_FIELD(field) json[#field] = value.field;
#define ASSAY_STRUCT_JSON(Type, ...)                                                                  \
  void to_json(Json& json, const Type& value) { NLOHMANN_JSON_PASTE(ASSAY_WRITE_FIELD, __VA_ARGS__) } \
  void from_json(const Json& json, Type& value) { NLOHMANN_JSON_PASTE(ASSAY_READ_FIELD, __VA_ARGS__) }

#define ASSAY_ENUM_JSON(Type, ...)                                                               \
  constexpr std::array k##Type##Names{__VA_ARGS__};                                              \
  std::string name_of(Type value) { return k##Type##Names.at(static_cast<std::size_t>(value)); } \
  void to_json(Json& json, const Type& value) { json = name_of(value); }                         \
  void from_json(const Json& json, Type& value) { value = static_cast<Type>(index_of(json, k##Type##Names)); }

namespace assay {
namespace {

template <std::size_t N>
std::ptrdiff_t index_of(const Json& json, const std::array<const char*, N>& names) {
  const auto name = json.get<std::string>();
  const auto found = std::ranges::find(names, std::string_view(name));
  if (found == names.end()) throw UserError(fmt::format("unknown value '{}' in a result", name));
  return found - names.begin();
}

}  // namespace

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

ASSAY_ENUM_JSON(Grade, "wrong", "imprecise")
ASSAY_ENUM_JSON(Side, "eager", "compiled")
ASSAY_ENUM_JSON(Stage, "op", "dynamo", "aot", "graph_pass", "kernel", "program")
ASSAY_ENUM_JSON(Outcome, "sound", "imprecise", "wrong")
ASSAY_ENUM_JSON(Reason, "unstated", "no_reference", "opaque", "own_witness", "not_strided", "undetermined",
                "other_draws", "eager_fault", "not_compiled", "compiler_error", "recompile_limit",
                "out_of_reach", "no_backward", "all_nan", "no_results", "unreadable", "fixed_batch",
                "not_supported", "side_effects", "unwatched", "other_ranks", "cut_short", "hook_missing",
                "audit_failed")

ASSAY_STRUCT_JSON(CaseKey, suite, model, dtype, mode, device)
ASSAY_STRUCT_JSON(UpstreamRule, tolerance, cosine, larger_multiplier, equal_nan, iou_threshold)
ASSAY_STRUCT_JSON(Settings, checks, seed, seeds, oracle, preloads, batch_size, weights, model_file,
                  torchbench_dir, size, quantize, channels_last, eval_mode, train_mode, loss, loss_scale,
                  iterations, optimizer, tf32, backend, inductor_options, compile_mode, dynamic, export_mode,
                  freezing, cudagraphs, fullgraph, effort, samples, large, upstream_rule)
ASSAY_STRUCT_JSON(CaseRequest, key, settings, evidence_dir)
ASSAY_STRUCT_JSON(TensorFacts, dtype, shape, strides, alignment)
ASSAY_STRUCT_JSON(WrongElement, index, expected, observed)
ASSAY_STRUCT_JSON(ErrorMap, wrong, total, worst, patterns, rows, columns, cells)
ASSAY_STRUCT_JSON(Finding, grade, side, stage, ops, kernel, pass, module, source, score, cause, gate, reason,
                  backward, bad_calls, bad_runs, runs, seed, sample, variation, call, rank, test, inputs,
                  output, errors, evidence)
ASSAY_STRUCT_JSON(Coverage, judged, total)
ASSAY_STRUCT_JSON(Sampled, calls, judged, distinct)
ASSAY_STRUCT_JSON(Unchecked, check, what, why, count, reason, cause)
ASSAY_STRUCT_JSON(Call, check, ops, module, backward, inputs, outcome, score, position, count)
ASSAY_STRUCT_JSON(CaseResult, key, status, upstream_status, upstream_detail, error, seconds, coverage,
                  unchecked, findings, notes, sampling, built_dtype, weights, batch_size, phase_seconds,
                  counters, peak_host_bytes, peak_device_bytes, log, evidence_dir, history, calls)

}  // namespace assay
