#include "app/import/prose.h"

#include <re2/re2.h>

#include <algorithm>

#include "app/formats/statuses.h"
#include "app/import/lists.h"
#include "app/text/strings.h"

namespace assay::import {
namespace {

// All of these are matched against lower-case text.
struct Phrases {
  static RE2 phrase(const std::string& pattern) { return {pattern, RE2::Latin1}; }
  const std::string fixed_words =
      R"((?:fixed|resolved|pass(?:es|ed|ing)?|no longer (?:fail\w*|reproduc\w*)|gone))";

  RE2 fixed = phrase(R"(\b)" + fixed_words + R"(\b)");
  RE2 failing = phrase(R"(\bfail|\bregress|\bbroken\b|\bremain)");
  RE2 unsure = phrase(
      R"(\?|n't\b|\b(?:not|cannot|never|will|should|would|could|may|might|maybe|once|if|whether|until|)"
      R"(expect\w*|hope\w*|before|previously|used to|almost|nearly)\b)");
  RE2 fails_now =
      phrase(R"(\b(?:still|but|now|again|newly|started)\b.*\bfail|\bnew (?:fail|regress)|\bremain)");
  RE2 points_below = phrase(R"(\b(?:following|these|below)\b|:\W*$)");
  RE2 clause_end = phrase(R"(\. |; |,? \b(?:but|while|whereas)\b)");
  RE2 about_results =
      phrase(R"(\b(?:fail\w*|accuracy|dtypes?|data ?types?|modes?|scenarios?|suite|device|fixed)\b)");
  RE2 names_device = phrase(std::string(R"((?:\bon (?:the )?|\[|\bdevice\W+)(?:)") + kDeviceWords + R"()\b)");
  RE2 every_scenario =
      phrase(R"(\b(?:every|each|all(?: the)?(?: \w+)?) (?:test )?(?:scenario|configuration|combination))");
  RE2 only_these = phrase(
      R"(\bonly\b.*\b(?:still|remain\w*|left)\b|\bstill\b.*\bonly\b.*:|\bonly (?:the )?(?:following|these|below)\b.*\bfail|)"
      R"(\b(?:all|everything)\b.*\b)" +
      fixed_words + R"(\b.*\b(?:except|apart from|other than)\b)");
  RE2 rest_fixed = phrase(
      R"(\b(?:the rest|(?:all|the) others|everything else|other (?:models|cases|failures))\b.{0,20}\b)" +
      fixed_words);
  RE2 all_fixed = phrase(R"(\b(?:all|everything)\b.*\b(?:fixed|resolved|pass\w* now|now pass\w*)\b)");
};

const Phrases& phrases() {
  static const Phrases all;
  return all;
}

bool has(std::string_view text, const RE2& phrase) { return RE2::PartialMatch(text, phrase); }

// "bfloat16 fails. float32 passed" is about bfloat16.
std::string without_passing_clauses(std::string text) {
  const Phrases& says = phrases();
  RE2::GlobalReplace(&text, says.clause_end, "\n");
  std::string kept;
  for (const std::string_view clause : split_on(text, "\n")) {
    if (!has(clause, says.fixed) || has(clause, says.failing)) kept.append(clause).append(". ");
  }
  return kept;
}

void add_names(Prose& prose, std::string_view line, const ModelNames& names) {
  for (std::string_view word : split_on(line, " \t,;:|()[]`*\"'")) {
    if (word.ends_with('.')) word.remove_suffix(1);
    if (names.knows(word)) {
      prose.models.emplace_back(word);
    } else if (is_spelled_like_model(word) && mentions_in_label(word).empty() && known_status(word).empty()) {
      prose.has_unknown_name = true;
    }
  }
}

std::optional<Claim::Kind> sweep_in(std::string_view text) {
  const Phrases& says = phrases();
  if (has(text, says.only_these)) return Claim::Kind::kOnlyTheFollowingFail;
  if (has(text, says.rest_fixed)) return Claim::Kind::kTheRestAreFixed;
  if (has(text, says.all_fixed) && !has(text, says.points_below) && !has(text, says.fails_now))
    return Claim::Kind::kAllAreFixed;
  return std::nullopt;
}

}  // namespace

Prose read_prose(std::string_view line, const ModelNames& names) {
  static const RE2 kLink(R"(https?://\S+)");
  const Phrases& says = phrases();
  std::string text = lowercase(line);
  RE2::GlobalReplace(&text, kLink, " ");

  Prose prose{.status = technical_status_in(line)};
  add_names(prose, line, names);
  prose.is_unsure = has(text, says.unsure);
  std::string others(line);
  if (!prose.status.empty()) RE2::GlobalReplace(&others, "(?i)" + prose.status, "");
  const bool has_several_statuses = !technical_status_in(others).empty();
  prose.every_scenario = has(text, says.every_scenario);
  const bool fails_now = has(text, says.fails_now);
  prose.says_fixed = has(text, says.fixed) && !prose.is_unsure && !fails_now;
  if (!prose.is_unsure) prose.sweep = sweep_in(text);

  const std::string about_failures = without_passing_clauses(text);
  const bool passes_and_fails =
      has(text, says.fixed) && has(about_failures, says.failing) && !has(about_failures, says.fixed);
  if (passes_and_fails || prose.sweep == Claim::Kind::kOnlyTheFollowingFail) prose.says_fixed = false;
  prose.says_failing = !prose.says_fixed && has(text, says.failing);
  prose.scenario = mentions_in(prose.says_fixed ? text : about_failures);

  const bool points_below = has(text, says.points_below);
  const bool is_short = prose.scenario.other_words <= 3;
  prose.introduces_fixed =
      prose.says_fixed && !prose.sweep && prose.models.empty() &&
      (points_below || (prose.scenario.other_words <= 2 && !has(text, says.about_results)) ||
       text.starts_with('#'));
  // Under "these are fixed", headings such as "Failed models in float32" are copies from the first list.
  prose.ends_fixed = prose.says_failing && (fails_now || (prose.scenario.empty() && prose.status.empty()));
  const Mentions& named = prose.scenario;
  const bool names_more_than_a_device =
      !named.suites.empty() || !named.dtypes.empty() || !named.modes.empty();
  // "CPU op-mode(s)" and "differs from the CPU's result" do not say where the cases ran.
  if (!has(text, says.names_device) && !(is_short && names_more_than_a_device))
    prose.scenario.devices.clear();
  prose.is_ambiguous = has_several_statuses ||
                       (prose.models.size() > 1 && std::max(named.dtypes.size(), named.modes.size()) > 1);
  const bool is_question = text.find('?') != std::string::npos;
  prose.is_heading = !is_question && (has(text, says.about_results) || prose.introduces_fixed ||
                                      (names_more_than_a_device && (is_short || points_below)));
  return prose;
}

bool starts_message(std::string_view line) {
  static const RE2 kStart(R"(\[[\w.@-]+\]|[\W]*@?[\w.-]+\W* (?:commented|replied|wrote)\b.{0,60}|)"
                          R"(On .{5,120} wrote:|From: .*@.*)");
  return RE2::FullMatch(trimmed(line), kStart) && mentions_in(line).empty();
}

}  // namespace assay::import
