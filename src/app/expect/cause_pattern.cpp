#include "app/expect/cause_pattern.h"

#include <re2/re2.h>

#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/results/json.h"

namespace assay {

std::optional<CausePattern> CausePattern::parse(std::string_view text) {
  static const RE2 kId(R"(c\d+)");
  static const RE2 kStage("op|dynamo|aot|graph_pass|kernel|program");
  std::string words = lowercase(text);
  // A cause's title may be pasted whole. Its condition and count change from run to run.
  words = words.substr(0, words.find(" is wrong"));
  CausePattern pattern;
  for (const std::string_view word : split_on(words, " \t")) {
    if (RE2::FullMatch(word, kId)) {
      // The start of an id could come to mean another cause.
      return word.size() < kCauseIdLength ? std::nullopt
                                          : std::optional(CausePattern{.id = std::string(word)});
    }
    if (word == "eager" || word == "compiled") {
      pattern.side = word;
    } else if (RE2::FullMatch(word, kStage)) {
      pattern.stage = word;
    } else if (pattern.op.empty()) {
      pattern.op = short_op_name(std::string(word));
    } else {
      return std::nullopt;
    }
  }
  return pattern.op.empty() ? std::nullopt : std::optional(pattern);
}

bool CausePattern::matches(const Cause& cause) const {
  // Failures that share only a status may have any number of faults behind them.
  if (cause.grade == CauseGrade::kUnlocated) return false;
  if (!id.empty()) return id == lowercase(cause.id);
  return cause.has_findings() && op == lowercase(short_op_name(cause.op)) &&
         (side.empty() || side == name_of(cause.side)) && (stage.empty() || stage == name_of(cause.stage));
}

}  // namespace assay
