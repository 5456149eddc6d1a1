#include <fmt/format.h>

#include <algorithm>

#include "core/explain/explain.h"

namespace assay {
namespace {

bool judged_any(const CaseResult& result, const std::string& check) {
  const auto found = result.coverage.find(check);
  return found != result.coverage.end() && found->second.judged > 0;
}

std::string why_it_is_rounding(const CaseResult& result) {
  std::string text = "Upstream's rule fails this case, but the difference is rounding.\n";
  if (!result.upstream_detail.empty()) text += fmt::format("  Upstream saw: {}\n", result.upstream_detail);
  text +=
      "  That rule asks only whether the compiled model's final error is more than 2 or 3 times eager's.\n"
      "  Both errors are rounding noise, amplified by every later layer, and two correct programs that "
      "round\n"
      "  in different places can differ by more than that.\n";
  text += fmt::format("  Assay judged each step on its own inputs, against fp64 ({}).\n",
                      coverage_label(result.coverage));
  text += has_finding(result, Grade::kImprecise)
              ? "  Each is within what rounding allows, or is imprecise for the reason given above.\n"
              : "  Each is within what rounding allows.\n";
  if (!result.calls.empty()) {
    text += fmt::format("  The highest score was {}, where rounding alone gives about 1.\n",
                        score_label(std::ranges::max_element(result.calls, {}, &Call::score)->score));
  }
  return text;
}

std::string why_upstream_misses_it(const CaseResult& result) {
  const bool eager = result.findings.front().side == Side::kEager;
  return fmt::format(
      "Upstream's rule passes this case: {}.\n",
      eager ? "it never judges eager, and a larger eager error only loosens its limit"
            : "at the model's outputs, this fault is hidden by its tolerance or by eager's rounding noise");
}

}  // namespace

bool has_finding(const CaseResult& result, Grade grade) {
  return std::ranges::find(result.findings, grade, &Finding::grade) != result.findings.end();
}

bool is_false_alarm(const CaseResult& result) {
  const bool compiled_was_judged =
      judged_any(result, "program") || (judged_any(result, "kernels") && judged_any(result, "rewrites"));
  return result.status == status::kPass && result.upstream_status == status::kFailAccuracy &&
         result.unchecked.empty() && compiled_was_judged && !result.counters.contains("other_outcomes");
}

std::string explain_upstream_disagreement(const CaseResult& result) {
  if (is_false_alarm(result)) return why_it_is_rounding(result);
  if (result.upstream_status == status::kFailAccuracy && result.status == status::kPass &&
      result.counters.contains("other_outcomes")) {
    return "Upstream's rule fails this case, but compiled code drew other random numbers than eager, or\n"
           "  chose another of several right answers. Assay judged it on the ones that it had.\n";
  }
  if (result.upstream_status == status::kFailAccuracy && result.status != status::kFailAccuracy) {
    return "Upstream's rule fails this case, and Assay did not judge enough of it to say why.\n";
  }
  if (result.upstream_status == status::kPass && has_finding(result, Grade::kWrong)) {
    return why_upstream_misses_it(result);
  }
  return "";
}

std::string explain(const CaseResult& result) {
  const std::string label = case_label(result);
  std::string text = fmt::format("{}{}{}\n", label, label.empty() ? "" : ": ", result.status);
  const auto add_line = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) text += fmt::format("  {:<8} {}\n", name, value);
  };

  add_line("error", result.error);
  add_line("judged", coverage_label(result.coverage));
  add_line("compiled", compiled_share_label(result));
  add_line("upstream", result.upstream_status);
  add_line(result.upstream_status.empty() ? "upstream" : "",
           is_false_alarm(result) ? "" : result.upstream_detail);
  add_line("earlier", fmt::format("{}", fmt::join(result.history, ", then ")));
  for (const std::string& note : result.notes) add_line("note", note);

  for (const Finding& finding : result.findings) text += "\n" + explain(finding);
  for (const std::string& block : {explain_unchecked(result), explain_upstream_disagreement(result)}) {
    if (!block.empty()) text += "\n" + block;
  }
  return text;
}

}  // namespace assay
