#include "app/import/console_log.h"

#include <re2/re2.h>

#include "app/formats/scenario.h"
#include "app/formats/statuses.h"
#include "app/text/strings.h"
#include "core/results/case_result.h"

namespace assay::import {
namespace {

std::string model_header_pattern() {
  return std::string("(") + kDeviceWords + R"()(?::\d+)?[ \t]+(eval|train)[ \t]+(\w[\w./-]*))";
}

std::string detail_in(std::string_view line) {
  static const RE2 kRmse(
      R"((RMSE \(res-fp64\): \S+ \(ref-fp64\): \S+(?: and shape=torch\.Size\(\[[\d, ]*\]\))?)"
      R"((?:[.,] [\w.]+: [\w.+-]*\w)*))",
      RE2::Latin1);
  static const RE2 kOtherRule(R"((Accuracy failed(?: for key name \S+|: [ -~]{1,120})|Similarity score=\S+))",
                              RE2::Latin1);
  std::string rmse;
  std::string other;
  RE2::PartialMatch(line, kRmse, &rmse);
  RE2::PartialMatch(line, kOtherRule, &other);
  return rmse.empty() || other.empty() ? rmse + other : rmse + "; " + other;
}

}  // namespace

std::string plain_text(std::string_view line) {
  static const RE2 kMarkup(R"(\x1B\[[\d;?]*[A-Za-z]|\xEF\xBB\xBF)", RE2::Latin1);
  static const RE2 kTimeStamp(
      R"(^(?:[^\t]*\t[^\t]*\t)?\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} +\d+ )?\d\d:\d\d:\d\d(?:[.,]\d+)?)"
      R"((?:Z| ?[+-]\d\d:?\d\d| UTC)?\]?(?: \d\d[OE]\+?)?:?(?:[ \t]|$))",
      RE2::Latin1);
  static const RE2 kCurlyQuote(R"(\xE2\x80[\x98\x99\x9C\x9D])", RE2::Latin1);
  static const RE2 kOddSpace(R"(\xC2\xA0|\xE2\x80[\x80-\x8B\xAF])", RE2::Latin1);
  std::string text(line);
  RE2::GlobalReplace(&text, kMarkup, "");
  RE2::Replace(&text, kTimeStamp, "");
  RE2::GlobalReplace(&text, kCurlyQuote, "'");
  RE2::GlobalReplace(&text, kOddSpace, " ");
  return text;
}

std::vector<std::string_view> rejoined_lines(std::string_view line) {
  static const RE2 kStart(
      std::string(R"((Summary for \w+ \w+ \w+ accuracy|(?:Real failed|Expected failed|Warning timeout|)"
                  R"(Failed to passed|Skipped check|Not run/in|New|Total|Passed) models:|Pass rate:|\b)") +
          model_header_pattern() + ")",
      RE2::Latin1);
  std::vector<std::string_view> pieces;
  const char* begin = line.data();
  re2::StringPiece match;
  for (re2::StringPiece rest(line.data(), line.size()); RE2::FindAndConsume(&rest, kStart, &match);) {
    const std::string_view before(begin, static_cast<std::size_t>(match.data() - begin));
    if (before.find_first_not_of(" \t") == std::string_view::npos) continue;
    pieces.push_back(before.substr(0, before.find_last_not_of("= \t") + 1));
    begin = match.data();
  }
  pieces.push_back(line.substr(static_cast<std::size_t>(begin - line.data())));
  return pieces;
}

LogLine read_log_line(std::string_view line) {
  static const RE2 kHeader(std::string(R"(^\s*)") + model_header_pattern(), RE2::Latin1);
  static const RE2 kNoise(
      R"(^\s*(?:\[?(?:WARNING|INFO|ERROR|DEBUG)\b|[EWIV]\d{4} |\S+ \[(?:WARNING|INFO|ERROR|DEBUG)\]|Traceback|File "|\(I\):|)"
      R"(loading model|TorchDynamo optimized|Output: |Error: )|\w(?:Error|Warning): |pass_rate=|g?mean=)",
      RE2::Latin1);
  LogLine result{.detail = detail_in(line)};
  if (CaseKey key; RE2::PartialMatch(line, kHeader, &key.device, &key.mode, &key.model)) {
    key.mode = mode_named(key.mode);
    // "xpu train fail_accuracy" and "cpu eval float32" name no model.
    if (known_status(key.model).empty() && dtype_named(key.model).empty()) result.header = std::move(key);
  }
  result.crashed = line.find("Run failed with return code") != std::string_view::npos;
  result.is_noise = result.crashed || !result.detail.empty() || RE2::PartialMatch(line, kNoise);

  const std::string_view text = trimmed(line);
  const std::size_t last_word = text.find_last_of(" \t]") + 1;
  const std::string status = known_status(text.substr(last_word));
  result.status_stands_alone = last_word == 0 && !status.empty();
  // "pass" and "timeout" end sentences too, as in "running the fusion pass".
  const bool follows_progress_bar = last_word > 1 && text.substr(0, last_word).ends_with("s]");
  if (result.status_stands_alone || result.header || follows_progress_bar ||
      status.find('_') != std::string::npos) {
    result.status = status;
  }
  return result;
}

std::optional<std::pair<std::string, std::string>> read_verdict_line(std::string_view line) {
  static const RE2 kChecker(
      R"(\s*([\w./-]+)\s+(?:FAIL|IMPROVED|PASS_BUT_FLAKY|FAIL_BUT_FLAKY):?\s+accuracy=(\w+),.*)");
  static const RE2 kLoadWarning(R"(.*WARNING:\w+:([\w./-]+) failed to load\s*)");
  std::pair<std::string, std::string> verdict;
  if (RE2::FullMatch(line, kChecker, &verdict.first, &verdict.second)) return verdict;
  if (RE2::FullMatch(line, kLoadWarning, &verdict.first))
    return std::pair(verdict.first, status::kFailedToLoad);
  return std::nullopt;
}

}  // namespace assay::import
