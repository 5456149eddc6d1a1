// The tables, summary blocks and plain lists of a thread.
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "app/formats/statuses.h"
#include "app/import/thread_reader.h"
#include "app/text/strings.h"
#include "core/results/case_result.h"

namespace assay::import {

bool ThreadReader::read_table_line(std::string_view text) {
  if (table_ && is_comment_row(text) && (is_csv_ || table_->separator() == ',')) return true;
  const TableRow row = table_ ? table_->read(text) : TableRow{.problem = "no table"};
  const auto every = [&](const auto& holds) { return std::ranges::all_of(row.entries, holds); };
  const bool is_sure =
      !row.entries.empty() && every([](const TableEntry& e) { return !known_status(e.status).empty(); });
  if (auto next = is_sure ? std::nullopt : ResultTable::with_header(text, ResultTable::Purpose::kResults)) {
    close_log();
    table_ = std::move(next);
    return true;
  }
  if (!table_) return false;

  const bool ends_with_status = !row.entries.empty() && !row.entries.back().status.empty() &&
                                row.entries.back().column + 1 == table_->columns().size();
  const bool is_truncated =
      is_cut_off_ && (row.is_short || (!is_sure && ends_with_status)) && table_->separator() != ' ';
  if (is_csv_ && (is_truncated || !row.problem.empty())) {
    file_.fail(line_, is_truncated && (row.is_short || row.problem.empty())
                          ? "the file ends in the middle of a row"
                          : row.problem);
  }
  // In a report, text follows a table, and may happen to have its separator in the right places.
  const bool reads_as_row = every([&](const TableEntry& e) {
    const bool by_space = table_->separator() == ' ';
    return e.key.model.find(' ') == std::string::npos &&
           (!by_space || (known_status(e.key.model).empty() && !e.key.model.ends_with(':') &&
                          (is_sure || e.status.empty())));
  });
  if (row.problem.empty() && (is_csv_ || reads_as_row)) {
    for (const TableEntry& entry : row.entries) {
      if (!entry.key.model.empty() && entry.key.model != kEvery) add_listed(entry);
    }
    return true;
  }
  const bool is_bad_row = table_->separator() != ' ' &&
                          text.find(table_->separator()) != std::string_view::npos &&
                          (table_->separator() == '|' || trimmed(text).find(' ') == std::string_view::npos);
  if (is_bad_row) report(text, row.problem);
  if (!is_bad_row) table_.reset();
  return is_bad_row;
}

bool ThreadReader::read_summary_line(std::string_view text) {
  static const RE2 kHeading(R"((?i)^\W*Summary for (\w+) (\w+) (inference|training) accuracy)");
  static const RE2 kTotal(R"((?i)^\W*(?:Total models|Pass rate):)");
  if (CaseKey key; RE2::PartialMatch(text, kHeading, &key.suite, &key.dtype, &key.mode)) {
    close_log();
    // A suite or dtype that Assay does not have is kept as written.
    key = completed(
        {.suite = suite_named(key.suite), .dtype = dtype_named(key.dtype), .mode = mode_named(key.mode)},
        key);
    context_.set_heading({{key.suite}, {key.dtype}, {key.mode}});
    return in_list_ = true;
  }
  const auto listing = read_summary_list(text, names_);
  if (!listing) return RE2::PartialMatch(text, kTotal);
  add_listing(*listing);
  const auto count = static_cast<int>(listing->models.size());
  if (listing->damaged) {
    report(text, count > 0 ? "read only in part" : "");
  } else if (listing->stated_count >= 0 && listing->stated_count != count && !trimmed(text).ends_with(',')) {
    if (listing->stated_count > count) thread_.incomplete_messages.insert(message_);
    thread_.remarks.push_back(fmt::format("{}: says {} models but lists {}; imported those listed",
                                          file_.place(line_), listing->stated_count, count));
  }
  return true;
}

bool ThreadReader::read_list_line(std::string_view text) {
  const auto listing = read_plain_list(text, names_);
  if (!listing) return false;
  // A name with no status beside it is a result only where the text is listing results.
  const bool is_result = std::ranges::all_of(listing->models, [&](const Listed& each) {
    if (!each.status.empty()) return !open_log_ || names_.knows(each.model) || each.status != status::kPass;
    return !open_log_ && (lists_failures_ || lists_fixed_ || !heading_status_.empty());
  });
  if (!is_result) return false;
  // A report's title may be a result, and describes the log below it as well.
  if (is_title_) context_.set_heading(listing->scenario);
  for (const Listed& each : listing->models) {
    if (!names_.knows(each.model))
      thread_.remarks.push_back(fmt::format("{}: took {} for a model", file_.place(line_), each.model));
  }
  add_listing(*listing);
  return true;
}

}  // namespace assay::import
