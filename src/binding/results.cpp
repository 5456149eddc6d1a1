// Requests, findings and the ledger, as typed objects.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "binding/fields.h"
#include "binding/topics.h"
#include "core/explain/explain.h"
#include "core/judge/ledger.h"
#include "core/judge/sampler.h"
#include "core/results/json.h"

namespace assay::binding {
namespace {

namespace nb = nanobind;

// Python's names are the JSON report's, in capitals.
template <class Enum>
void bind_named_enum(nb::module_& module, const char* name, Enum last) {
  nb::enum_<Enum> bound(module, name);
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    const nb::str capitals(nb::cast(name_of(static_cast<Enum>(i))).attr("upper")());
    bound.value(capitals.c_str(), static_cast<Enum>(i));
  }
}

template <class Type>
Type from_json_text(const std::string& text) {
  return Json::parse(text).get<Type>();
}

void bind_requests(nb::module_& module) {
  ASSAY_BIND_STRUCT(module, CaseKey, suite, model, dtype, mode, device);
  nb::class_<UpstreamRule>(module, "UpstreamRule").def_ro("cosine", &UpstreamRule::cosine);
  ASSAY_BIND_STRUCT(module, Settings, checks, seed, seeds, oracle, preloads, batch_size, weights, model_file,
                    torchbench_dir, size, quantize, channels_last, eval_mode, train_mode, loss, loss_scale,
                    iterations, optimizer, tf32, backend, inductor_options, compile_mode, dynamic,
                    export_mode, freezing, cudagraphs, fullgraph, effort, samples, large, upstream_rule);
  ASSAY_BIND_STRUCT(module, CaseRequest, key, settings, evidence_dir)
      .def_static("from_json", &from_json_text<CaseRequest>);
}

void bind_findings(nb::module_& module) {
  using judge::Candidate;
  bind_named_enum(module, "Grade", Grade::kImprecise);
  bind_named_enum(module, "Side", Side::kCompiled);
  bind_named_enum(module, "Stage", Stage::kProgram);
  bind_named_enum(module, "Outcome", Outcome::kWrong);
  bind_named_enum(module, "Reason", Reason::kAuditFailed);
  nb::class_<TensorFacts>(module, "TensorFacts")
      .def(nb::init<std::string, std::vector<std::int64_t>, std::vector<std::int64_t>, int>());
  ASSAY_BIND_READ_ONLY(module, ErrorMap, wrong, total);
  nb::class_<Candidate>(module, "Candidate")
      .def(nb::init<std::string, std::string, std::string, std::string, double>());
  ASSAY_BIND_STRUCT(module, Finding, grade, side, stage, ops, kernel, source, score, gate, reason, backward,
                    bad_calls, bad_runs, runs, seed, sample, variation, call, rank, test, inputs, output,
                    errors, evidence)
      .def_rw("module", &Finding::module)
      .def_rw("graph_pass", &Finding::pass)
      .def_static("from_json", &from_json_text<Finding>);
  ASSAY_BIND_READ_ONLY(module, Coverage, judged, total);
  ASSAY_BIND_READ_ONLY(module, Sampled, calls, judged, distinct);
  ASSAY_BIND_READ_ONLY(module, Unchecked, check, what, why, count, reason).def_prop_ro("advice", &advice_on);
  ASSAY_BIND_STRUCT(module, CaseResult, key, status, upstream_status, upstream_detail, error, coverage,
                    unchecked, findings, notes, sampling, built_dtype, weights, batch_size, phase_seconds,
                    counters, peak_device_bytes)
      .def("explain", [](const CaseResult& result) { return explain(result); })
      .def("to_json", [](const CaseResult& result) { return json_text(result); });
}

void bind_ledger(nb::module_& module) {
  using judge::Ledger;
  using Names = std::vector<std::string>;
  nb::class_<Ledger>(module, "Ledger")
      .def(nb::init<const Names&>())
      .def("add_judged", &Ledger::add_judged)
      .def(
          "add_unchecked",
          [](Ledger& ledger, std::string check, Reason reason, std::string what, std::string why, int count) {
            ledger.add_unchecked({std::move(check), std::move(what), std::move(why), count, reason});
          })
      .def(
          "add_occurrence",
          [](Ledger& ledger, Finding finding, std::vector<judge::Candidate> candidates) -> Finding& {
            return ledger.add_occurrence({std::move(finding), std::move(candidates)});
          },
          nb::rv_policy::reference_internal)
      .def("add_call",
           [](Ledger& ledger, std::string check, Names ops, std::string in_module, bool backward,
              std::vector<TensorFacts> inputs, Outcome outcome, double score) {
             ledger.add_call({std::move(check), std::move(ops), std::move(in_module), backward,
                              std::move(inputs), outcome, score});
           })
      .def("is_complete", &Ledger::is_complete)
      .def("wrong_so_far", &Ledger::wrong_so_far)
      .def("conclude", &Ledger::conclude);
}

void bind_sampler(nb::module_& module) {
  using judge::Sampler;
  nb::class_<Sampler>(module, "Sampler")
      .def(nb::init<bool>())
      .def("is_due", &Sampler::is_due)
      .def("number", &Sampler::number)
      .def("has_outgrown", &Sampler::has_outgrown)
      .def("overrule", &Sampler::overrule)
      .def("tally", &Sampler::tally, nb::rv_policy::copy);
  module.def("sampling_note", &judge::sampling_note);
}

}  // namespace

void bind_results(nb::module_& module) {
  bind_requests(module);
  bind_findings(module);
  bind_ledger(module);
  bind_sampler(module);
}

}  // namespace assay::binding
