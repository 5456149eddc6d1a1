#include "app/compare/comparison.h"

#include <fmt/core.h>

#include <algorithm>

#include "app/compare/dump.h"
#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/judge/trial.h"
#include "core/upstream_rule/rule.h"
#include "core/user_error.h"

namespace assay::compare {
namespace {

using numeric::DType;
using numeric::Tensor;

TensorFacts stored_facts(const Tensor& tensor) {
  return {.dtype = std::string(name_of(tensor.dtype)),
          .shape = {tensor.shape.begin(), tensor.shape.begin() + tensor.rank}};
}

// Other pairs of integer dtypes are compared through float64, which cannot tell these two's values apart.
bool dtypes_comparable(DType a, DType b) {
  return is_float(a) == is_float(b) && (is_float(a) || a == b || size_of(a) < 8 || size_of(b) < 8);
}

bool layouts_comparable(const Tensor& a, const Tensor& b) {
  return a.rank == b.rank && a.shape == b.shape && dtypes_comparable(a.dtype, b.dtype);
}

// One last rounding, to the coarser of the two dtypes, after a sum of `terms` in float32 (or float64).
numeric::Envelope envelope_for(const Triple& tensors, const judge::OpModel& model) {
  const DType got = tensors.got.dtype;
  const DType reference = tensors.reference.dtype;
  const DType coarser = format_of(reference).precision < format_of(got).precision ? reference : got;
  numeric::Envelope envelope = judge::own_envelope(model, coarser, {});
  envelope.format.min_normal = std::max(format_of(got).min_normal, format_of(reference).min_normal);
  envelope.format.max = format_of(got).max;
  return envelope;
}

judge::Verdict verdict_on(const Measurement& measured, const Triple& tensors, const judge::OpModel& model) {
  const auto narrow = [](const Tensor& tensor) {
    return is_float(tensor.dtype) && size_of(tensor.dtype) < 4;
  };
  const judge::Criteria criteria{
      .scope = tensors.baseline ? judge::Scope::kProgram : judge::Scope::kLibraryOp,
      .model = model,
      .narrow = narrow(tensors.got) || narrow(tensors.reference)};
  if (!tensors.baseline) return judge::screen(criteria, measured.got);
  // The baseline is the trial's only lane.
  judge::Trial trial(criteria, 1);
  trial.next_round();
  trial.add_lane(0, judge::observed_lane(), measured.baseline);
  trial.add_result(0, measured.got);
  return trial.verdict(0);
}

void judge_values(const Triple& tensors, const Request& request, TensorReport& report) {
  const numeric::Queue queue{.threads = request.threads};
  const judge::OpModel model{.kind = judge::OpKind::kSum, .terms = request.terms};
  const Measurement measured = measure(tensors, envelope_for(tensors, model), queue);
  const judge::Verdict verdict = verdict_on(measured, tensors, model);
  report.score = verdict.score;
  if (verdict.outcome == Outcome::kWrong) {
    report.status = TensorStatus::kWrong;
    report.reason = verdict.reason;
    report.worst = measured.worst;
  } else if (measured.got.skipped > 0) {
    if (measured.got.skipped > measured.got.judged) report.status = TensorStatus::kInconclusive;
    report.reason = fmt::format("{} not judged, because the baseline fails there too",
                                counted(static_cast<std::int64_t>(measured.got.skipped), "element"));
  }
}

std::string upstream_objection_to(const Triple& tensors, const Request& request) {
  const upstream_rule::Compared compared{.eager = *tensors.baseline,
                                         .compiled = tensors.got,
                                         .fp64 = tensors.reference,
                                         .any_float_is_fp64 = true};
  const auto failure = upstream_rule::first_failure({&compared, 1}, request.upstream_rule, false,
                                                    {.threads = request.threads});
  return failure ? failure->detail : "";
}

TensorReport compare_tensor(const std::string& name, const DumpEntry& got, const DumpEntry& reference,
                            const DumpEntry* baseline, const Request& request) {
  const MappedTensor mapped_got(got);
  const MappedTensor mapped_reference(reference);
  std::optional<MappedTensor> mapped_baseline;
  Triple tensors{mapped_got.tensor(), mapped_reference.tensor()};
  if (baseline != nullptr) tensors.baseline = mapped_baseline.emplace(*baseline).tensor();

  TensorReport report{.name = name, .facts = stored_facts(tensors.got)};
  if (!layouts_comparable(tensors.got, tensors.reference)) {
    report.status = TensorStatus::kWrong;
    report.score = kMaxScore;
    report.reason = fmt::format("the reference is {}", tensor_label(stored_facts(tensors.reference)));
  } else if (tensors.got.size() == 0) {
    report.status = TensorStatus::kUnchecked;
    report.reason = "it has no elements";
  } else {
    judge_values(tensors, request, report);
  }
  if (tensors.baseline) report.upstream_objection = upstream_objection_to(tensors, request);
  return report;
}

const DumpEntry* entry_named(const Dump& dump, const std::string& name) {
  const auto found = dump.tensors.find(name);
  return found != dump.tensors.end() ? &found->second : nullptr;
}

std::string nearest_in(const Dump& dump, const std::string& name) {
  std::vector<std::string> names;
  names.reserve(dump.tensors.size());
  for (const auto& tensor : dump.tensors) names.push_back(tensor.first);
  return excerpt(text::nearest(name, names));
}

const DumpEntry& baseline_entry(const Dump& baseline, const std::string& name, const Tensor& reference) {
  const DumpEntry* entry = entry_named(baseline, name);
  if (entry == nullptr) {
    throw UserError(fmt::format("the baseline {} has no tensor '{}'; the nearest is '{}'",
                                baseline.path.string(), excerpt(name), nearest_in(baseline, name)));
  }
  if (!layouts_comparable(entry->stored.layout, reference)) {
    throw UserError(fmt::format("tensor '{}' is {} in the baseline and {} in the reference", excerpt(name),
                                tensor_label(stored_facts(entry->stored.layout)),
                                tensor_label(stored_facts(reference))));
  }
  return *entry;
}

// A lone .npy file matches a lone tensor of any name.
void match_unnamed(Dump& dump, const Dump& reference) {
  if (!(dump.unnamed || reference.unnamed) || dump.tensors.size() != 1 || reference.tensors.size() != 1)
    return;
  dump.tensors = {{reference.tensors.begin()->first, dump.tensors.begin()->second}};
}

}  // namespace

std::vector<TensorReport> compare_dumps(const Request& request) {
  Dump got = read_dump(request.got);
  const Dump reference = read_dump(request.reference);
  std::optional<Dump> baseline;
  if (!request.baseline.empty()) match_unnamed(baseline.emplace(read_dump(request.baseline)), reference);
  match_unnamed(got, reference);

  std::vector<TensorReport> reports;
  for (const auto& [name, entry] : got.tensors) {
    if (const DumpEntry* expected = entry_named(reference, name)) {
      const DumpEntry* eager = baseline ? &baseline_entry(*baseline, name, expected->stored.layout) : nullptr;
      reports.push_back(compare_tensor(name, entry, *expected, eager, request));
    } else {
      reports.push_back(
          {name, TensorStatus::kUnchecked, stored_facts(entry.stored.layout), {}, "the reference lacks it"});
    }
  }
  if (std::ranges::none_of(reports, [](const TensorReport& report) { return report.score.has_value(); })) {
    const std::string& name = got.tensors.begin()->first;
    throw UserError(reference.tensors.contains(name)
                        ? "nothing to compare: the tensors that both dumps hold have no elements"
                        : fmt::format("nothing to compare: {} has '{}', and the nearest name in {} is '{}'",
                                      got.path.string(), excerpt(name), reference.path.string(),
                                      nearest_in(reference, name)));
  }
  for (const auto& [name, entry] : reference.tensors) {
    if (got.tensors.contains(name)) continue;
    reports.push_back(
        {name, TensorStatus::kMissing, stored_facts(entry.stored.layout), {}, "only the reference has it"});
  }
  std::ranges::stable_sort(reports, std::greater(), [](const TensorReport& report) {
    return std::pair(report.failed(), report.score.value_or(-1));
  });
  return reports;
}

}  // namespace assay::compare
