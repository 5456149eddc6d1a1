#include "app/compare/output.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/results/json.h"

namespace assay::compare {
namespace {

// In the order of TensorStatus.
constexpr std::array<std::string_view, 5> kTensorStatusNames{"pass", "wrong", "missing", "inconclusive",
                                                             "unchecked"};

std::string_view tensor_status_name(TensorStatus status) {
  return kTensorStatusNames.at(static_cast<std::size_t>(status));
}

bool upstream_objects(const TensorReport& report) { return !report.upstream_objection.value_or("").empty(); }

bool has_baseline(std::span<const TensorReport> reports) {
  return std::ranges::any_of(
      reports, [](const TensorReport& report) { return report.upstream_objection.has_value(); });
}

const char* accuracy_status(bool failed) { return failed ? "fail_accuracy" : "pass"; }

// Upstream fails a result that is missing, as Assay does.
const char* upstream_status_of(std::span<const TensorReport> reports) {
  return accuracy_status(std::ranges::any_of(reports, [](const TensorReport& report) {
    return upstream_objects(report) || report.status == TensorStatus::kMissing;
  }));
}

std::string tensor_lines(const TensorReport& report) {
  std::string text = fmt::format("{:<13}{}  {}", tensor_status_name(report.status), excerpt(report.name),
                                 tensor_label(report.facts));
  text += report.score ? fmt::format("  score {}\n", score_label(*report.score)) : "\n";
  const auto add_detail = [&text](const std::string& line) { text += fmt::format("{:15}{}\n", "", line); };
  if (!report.reason.empty()) add_detail(report.reason);
  if (report.worst) {
    add_detail(fmt::format("worst at [{}]: {:.9g} where the reference has {:.9g}",
                           fmt::join(report.worst->index, ", "), report.worst->got, report.worst->reference));
  }
  if (upstream_objects(report)) add_detail("upstream's rule fails it: " + *report.upstream_objection);
  return text;
}

Json tensor_json(const TensorReport& report) {
  Json json{{"name", report.name},
            {"status", tensor_status_name(report.status)},
            {"dtype", report.facts.dtype},
            {"shape", report.facts.shape},
            {"score", nullptr},
            {"reason", report.reason}};
  if (report.score) json["score"] = *report.score;
  if (report.worst) {
    // As text, because JSON has no NaN or infinity.
    json["worst"] = {{"index", report.worst->index},
                     {"got", fmt::to_string(report.worst->got)},
                     {"reference", fmt::to_string(report.worst->reference)}};
  }
  if (report.upstream_objection) {
    json["upstream_status"] = accuracy_status(upstream_objects(report));
    json["upstream_detail"] = *report.upstream_objection;
  }
  return json;
}

}  // namespace

std::string comparison_text(std::span<const TensorReport> reports) {
  std::string text;
  for (const TensorReport& report : reports) text += tensor_lines(report);
  std::vector<std::string> counts;
  for (std::size_t status = 0; status < kTensorStatusNames.size(); ++status) {
    const auto count = std::ranges::count(reports, static_cast<TensorStatus>(status), &TensorReport::status);
    if (count > 0) counts.push_back(fmt::format("{} {}", count_label(count), kTensorStatusNames.at(status)));
  }
  text += fmt::format("\n{}: {}\n", counted(std::ssize(reports), "tensor"), fmt::join(counts, ", "));
  if (has_baseline(reports)) return text + fmt::format("Upstream's rule: {}\n", upstream_status_of(reports));
  if (std::ranges::count(reports, TensorStatus::kWrong, &TensorReport::status) > 0) {
    text +=
        "Without --baseline, a tensor is allowed the rounding of one op, and not that of a whole model.\n";
  }
  return text;
}

std::string comparison_json(std::span<const TensorReport> reports) {
  Json json{{"format", 1}, {"status", accuracy_status(std::ranges::any_of(reports, &TensorReport::failed))}};
  if (has_baseline(reports)) json["upstream_status"] = upstream_status_of(reports);
  for (const TensorReport& report : reports) json["tensors"].push_back(tensor_json(report));
  return json_text(json, 2) + "\n";
}

}  // namespace assay::compare
