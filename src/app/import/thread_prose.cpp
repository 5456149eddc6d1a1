// The headings and sentences of a thread.
#include <re2/re2.h>

#include <utility>

#include "app/formats/statuses.h"
#include "app/import/thread_reader.h"
#include "app/import/versions.h"
#include "app/text/strings.h"
#include "core/results/case_result.h"

namespace assay::import {

void ThreadReader::read_other_line(std::string_view text) {
  const bool was_in_list = std::exchange(in_list_, false);
  const bool is_ordinary_output = open_log_ || (has_log_ && file_.name.ends_with(".log"));
  const bool has_status = !technical_status_in(text).empty();
  if ((is_ordinary_output && !has_status) || text.size() > 2000) {
    if (has_status) report(text);
    return;
  }
  const Prose prose = read_prose(text, names_);
  const bool is_about_results = has_status || prose.says_failing || prose.says_fixed;
  if (!is_about_results && prose.models.empty() && prose.scenario.dtypes.empty() &&
      prose.scenario.modes.empty() && read_version(text, thread_.environment)) {
    return;
  }
  if (is_csv_) {
    if (has_status && !is_title_) report(text);
    return;
  }

  if (prose.ends_fixed || prose.introduces_fixed) lists_fixed_ = prose.introduces_fixed;
  // A sentence about one model is no heading for the lines after it, unless it is the report's title.
  const auto words = split_on(text, " \t,;|*`-");
  const bool starts_with_name = prose.has_unknown_name && is_spelled_like_model(words[0]);
  const bool is_about_one = !prose.models.empty() || (starts_with_name && has_status);
  const bool is_heading = prose.is_heading && (!is_about_one || thread_.claims.empty());
  if (is_heading) {
    if (prose.every_scenario) context_.set_every_scenario();
    context_.set_heading(prose.scenario);
    if (has_status && !prose.says_fixed) heading_status_ = prose.status;
    lists_failures_ |= prose.says_failing;
    in_list_ = true;
  }
  const std::size_t before = thread_.claims.size();
  add_prose_claims(prose, text);
  const bool was_read = thread_.claims.size() > before && !thread_.claims.back().is_sweep();

  static const RE2 kIntroduction(
      R"((?i)\b(?:models|cases|tests|failures|following|these|below|got|gets?)\b|:\W*$|\?)");
  const bool has_stray_status =
      has_status && words.size() > 1 && !is_title_ && !RE2::PartialMatch(text, kIntroduction);
  const bool has_stray_name =
      (prose.has_unknown_name && (has_status || prose.sweep)) ||
      (!was_read && (starts_with_name || !prose.models.empty()) && (is_about_results || was_in_list));
  if (has_stray_name || (has_stray_status && !was_read)) {
    report(text, was_read ? "read only its known models" : "");
    in_list_ = true;
  }
}

void ThreadReader::add_prose_claims(const Prose& prose, std::string_view text) {
  if (prose.is_unsure) return;
  if (prose.sweep) {
    lists_fixed_ = false;
    in_list_ = lists_failures_ = true;
    for (CaseKey& key : Context({}).of_listed({}, prose.models.empty() ? prose.scenario : Mentions{}))
      add(*prose.sweep, std::move(key), "");
  }
  const bool lists_failures = !prose.says_fixed && (!prose.status.empty() || lists_failures_ || lists_fixed_);
  if (auto annotated = read_annotated_models(text, names_); lists_failures && !annotated.empty()) {
    for (Listing& listing : annotated) {
      if (listing.models[0].status.empty()) listing.models[0].status = prose.status;
      if (listing.scenario.suites.empty()) listing.scenario.suites = prose.scenario.suites;
      add_listing(listing);
    }
    return;
  }
  if (prose.is_ambiguous || prose.status.empty() || prose.says_fixed) return;
  for (const std::string& model : prose.models)
    add_listed({.key = {.model = model}, .status = prose.status}, prose.scenario);
}

}  // namespace assay::import
