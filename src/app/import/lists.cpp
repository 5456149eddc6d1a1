#include "app/import/lists.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "app/formats/statuses.h"
#include "app/text/strings.h"
#include "core/results/case_result.h"

namespace assay::import {
namespace {

// Unknown ones are kept as written, if they are spelled like upstream's.
std::string status_word(std::string_view word) {
  static const RE2 kLikeAStatus(R"((?:fail|eager|pass)_\w+)");
  if (std::string known = known_status(word); !known.empty()) return known;
  return RE2::FullMatch(word, kLikeAStatus) ? std::string(word) : "";
}

// What a category of the summary block implies for a model that is listed without a status.
std::string status_of_category(const std::string& label) {
  if (label.starts_with("not run")) return status::kNotRun;
  if (label.ends_with("timeout")) return status::kTimeout;
  if (label.starts_with("skipped")) return status::kSkipped;
  return label.ends_with("failed") ? "" : status::kPass;
}

// `items` is what stands between two brackets.
void add_summary_items(Listing& listing, std::string_view items, bool is_pair, const std::string& implied,
                       const ModelNames& names) {
  static const RE2 kWord(R"([\w./:@+ -]+)");
  const std::size_t first = listing.models.size();
  // An odd number of quotes means that the line was cut inside a word.
  if (std::ranges::count_if(items, [](char c) { return c == '\'' || c == '"'; }) % 2 != 0) {
    listing.damaged = true;
    return;
  }
  for (const std::string_view word : split_on(items, ",'\"")) {
    const bool follows_a_name = listing.models.size() > first;
    if (word == "...") continue;
    if (!RE2::FullMatch(word, kWord)) {
      listing.damaged = true;
      continue;
    }
    if (const std::string status = word == "N/A" ? status::kNotRun : status_word(word); !status.empty()) {
      if (follows_a_name) listing.models.back().status = status;
      listing.damaged |= !follows_a_name;
    } else if (is_pair && follows_a_name && !names.knows(word)) {
      listing.models.back().status = word;
    } else if (word.find(' ') != std::string_view::npos) {
      listing.damaged = true;
    } else {
      listing.models.push_back({std::string(word), implied});
    }
  }
}

}  // namespace

std::optional<Listing> read_summary_list(std::string_view line, const ModelNames& names) {
  static const RE2 kCategory(R"((?i)^\W*(real failed|expected failed|warning timeout|new|failed to passed|)"
                             R"(skipped check|not run/in|passed) models?\W?:[\s*]*(\d{0,9})\b[\s,]*)");
  static const RE2 kPairs(
      R"(^[^\[]{0,80}(\[?\s*\[\s*['"][^'"]+['"]\s*,\s*['"](?:[a-z]+_|OOM|N/A|pass|timeout).*))", RE2::Latin1);
  static const RE2 kRemarkAfterList(R"(\][^'"\[\]]*$)", RE2::Latin1);
  std::string label;
  std::string count;
  re2::StringPiece rest(line.data(), line.size());
  if (!RE2::Consume(&rest, kCategory, &label, &count) && !RE2::PartialMatch(line, kPairs, &rest))
    return std::nullopt;

  Listing listing;
  std::string list(trimmed({rest.data(), rest.size()}));
  RE2::Replace(&list, kRemarkAfterList, "]");
  if (list.empty() && count.empty()) return std::nullopt;  // a heading above a plain list
  if (!count.empty() && !list.empty()) listing.stated_count = std::stoi(count);
  const std::string implied = label.empty() ? "" : status_of_category(lowercase(label));
  const bool holds_pairs = label.empty() || std::ranges::count(list, '[') > 1;
  for (const std::string_view items : split_on(list, "[]()")) {
    add_summary_items(listing, items, holds_pairs, implied, names);
  }
  return listing;
}

std::optional<Listing> read_plain_list(std::string_view line, const ModelNames& names) {
  static const RE2 kFailedToLoad("(?i)failed to load");
  static const RE2 kWords(R"(([^\w./+#-]*)(https?://[^\s)\]>,|]+|[\w./+#-]+))", RE2::Latin1);
  static const RE2 kFiller(R"([\d._+#/-]+|\d[\d.]*e[+-]?\d+|x|and)");
  std::string text(line);
  RE2::GlobalReplace(&text, kFailedToLoad, "failed_to_load");

  Listing listing;
  std::string scenario_words;
  std::string leading_status;  // of "fail_to_run: a, b"
  bool status_leads = false;
  bool interleaved = false;
  bool needs_status = false;       // an unknown name has come, and its status must be next
  std::size_t without_status = 0;  // the first model that still waits for one
  std::string gap;
  std::string word;
  for (re2::StringPiece rest(text); RE2::FindAndConsume(&rest, kWords, &gap, &word);) {
    if (word.size() > 1 && word.ends_with('.')) word.pop_back();
    if (RE2::FullMatch(word, kFiller)) continue;
    if (std::exchange(needs_status, false) && status_word(word).empty()) return std::nullopt;
    const bool is_first = listing.models.empty() && scenario_words.empty() && !status_leads;
    const bool starts_item =
        (is_first || gap.find_first_of(",:") != std::string::npos) && !gap.ends_with('[');
    if (word.starts_with("http") && word.find("://") != std::string::npos) {
      if (!listing.models.empty()) listing.models.back().issue = word;
    } else if (std::string status = status_word(word); !status.empty()) {
      status_leads |= listing.models.empty();
      if (!status_leads && without_status == listing.models.size()) return std::nullopt;  // two for one model
      for (; !status_leads && without_status < listing.models.size(); ++without_status) {
        listing.models[without_status].status = status;
      }
      if (status_leads) leading_status = std::move(status);
    } else if (const Mentions mentions = mentions_in(word); !mentions.empty() && mentions.other_words == 0) {
      scenario_words += gap + word;
      interleaved |= !listing.models.empty();
    } else if (names.knows(word) || (starts_item && is_spelled_like_model(word))) {
      listing.models.push_back({word, leading_status});
      needs_status = !status_leads && !names.knows(word);
    } else {
      return std::nullopt;
    }
  }
  listing.scenario = mentions_in(scenario_words);
  const bool has_several_scenarios = listing.scenario.dtypes.size() > 1 || listing.scenario.modes.size() > 1;
  if (listing.models.empty() || needs_status || (interleaved && has_several_scenarios)) return std::nullopt;
  return listing;
}

std::vector<Listing> read_annotated_models(std::string_view line, const ModelNames& names) {
  static const RE2 kAnnotated(R"(([\w./-]+)[`*\s]*\(([^()]*)\)[\s:>*`-]*((?:fail|eager)_\w+|OOM)?)");
  std::vector<Listing> listings;
  std::string model;
  std::string labels;
  std::string status;
  for (re2::StringPiece rest(line.data(), line.size());
       RE2::FindAndConsume(&rest, kAnnotated, &model, &labels, &status);) {
    if (labels.starts_with("http") || !names.knows(model)) continue;
    // "train_fp16/bf16" gives its mode once for both.
    const Mentions all = mentions_in_label(labels);
    labels = with_whole_amp_names(labels);
    for (const std::string_view label : split_on(labels, "/,;")) {
      Mentions scenario = mentions_in_label(label);
      if (scenario.dtypes.empty() && (scenario.modes.empty() || !all.dtypes.empty())) continue;
      if (scenario.modes.empty()) scenario.modes = all.modes;
      listings.push_back({{{model, status}}, std::move(scenario)});
    }
  }
  return listings;
}

std::string technical_status_in(std::string_view line) {
  static const RE2 kCandidate(R"(\b((?i:(?:fail|eager|model|infra|pass|not)_\w+)|OOM)\b)");
  std::string word;
  for (re2::StringPiece rest(line.data(), line.size()); RE2::FindAndConsume(&rest, kCandidate, &word);) {
    if (std::string status = known_status(word); !status.empty()) return status;
  }
  return "";
}

}  // namespace assay::import
