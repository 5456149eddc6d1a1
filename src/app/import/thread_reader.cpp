#include "app/import/thread_reader.h"

#include <fmt/core.h>

#include <utility>

#include "app/formats/statuses.h"
#include "app/import/console_log.h"
#include "app/text/strings.h"
#include "core/results/case_result.h"

namespace assay::import {

ThreadReader::ThreadReader(const TextFile& file, const CaseKey& given, ModelNames& names)
    : file_(file), names_(names), context_(completed(given, scenario_of_file(file.name))) {
  const std::string extension = lowercase(std::filesystem::path(file.name).extension().string());
  is_csv_ = extension == ".csv" || extension == ".tsv";
  thread_.name = file.name;
}

Thread ThreadReader::read() && {
  const std::vector<Line> lines = file_.lines();
  for (std::size_t i = 0; i < lines.size(); ++i) {
    line_ = lines[i].number;
    is_title_ = i == 0;
    is_cut_off_ = i + 1 == lines.size() && !file_.text.ends_with('\n');
    std::string text = plain_text(lines[i].text);
    const auto goes_on = [&] {
      return i + 1 < lines.size() && (text.ends_with(" \\") || text.ends_with(" ^"));
    };
    if (goes_on() && starts_command(text + " -")) {
      while (goes_on()) text.replace(text.size() - 1, 1, trimmed(lines[++i].text));
    }
    read_line(text);
  }
  close_log();
  context_.complete(thread_.claims, names_);
  return std::move(thread_);
}

void ThreadReader::read_line(std::string_view text) {
  if (is_empty_row(text) || read_table_line(text)) return;
  // What a reply quotes is not news.
  if (message_ > 0 && trimmed(text).starts_with("> ") && !thread_.claims.empty()) return;
  if (starts_message(text)) return start_message();
  if (const auto command = read_command(text)) return add_command(*command, text);
  for (const std::string_view piece : rejoined_lines(text)) {
    if (!read_summary_line(piece) && !read_logged_line(piece) && !read_list_line(piece))
      read_other_line(piece);
  }
}

void ThreadReader::start_message() {
  close_log();
  ++message_;
  lists_fixed_ = in_list_ = has_log_ = false;
  unsettled_.reset();
  if (thread_.claims.empty()) return;  // the title belongs to the first message
  context_.start_reply();
  heading_status_.clear();
  lists_failures_ = false;
}

Claim& ThreadReader::add(Claim::Kind kind, CaseKey key, std::string status) {
  if (thread_.claims.size() == kMostClaims)
    file_.fail(line_, fmt::format("more than the limit of {} results", kMostClaims));
  if (!key.model.empty()) names_.add(key.model);
  Claim claim{kind, std::move(key), std::move(status)};
  claim.line = line_;
  claim.message = message_;
  if (lists_fixed_ && !claim.is_sweep() && !is_passing(claim.status)) {
    claim.kind = Claim::Kind::kResult;
    claim.status_before = std::exchange(claim.status, status::kPass);
  }
  return thread_.claims.emplace_back(std::move(claim));
}

void ThreadReader::add_listed(const TableEntry& entry, const Mentions& on_line) {
  const std::string& status = entry.status.empty() ? heading_status_ : entry.status;
  for (CaseKey& key : context_.of_listed(entry.key, on_line)) {
    Claim& claim = add(status.empty() ? Claim::Kind::kMention : Claim::Kind::kResult, std::move(key), status);
    claim.issue = entry.issue;
    claim.origin = entry.origin;
    claim.batch_size = entry.batch_size;
  }
  in_list_ = true;
  unsettled_.reset();
}

void ThreadReader::add_listing(const Listing& listing) {
  close_log();
  for (const Listed& each : listing.models) {
    add_listed({.key = {.model = each.model}, .status = each.status, .issue = each.issue}, listing.scenario);
  }
}

void ThreadReader::report(std::string_view text, std::string_view why) {
  thread_.incomplete_messages.insert(message_);
  thread_.not_understood.push_back(
      fmt::format("{}: {}{}{}", file_.place(line_), why, why.empty() ? "" : ": ", excerpt(text)));
}

}  // namespace assay::import
