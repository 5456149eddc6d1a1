// The commands of a thread, and what they printed.
#include <fmt/core.h>

#include <utility>

#include "app/import/console_log.h"
#include "app/import/thread_reader.h"
#include "app/text/strings.h"
#include "core/results/case_result.h"

namespace assay::import {

void ThreadReader::add_command(const PastedCommand& command, std::string_view text) {
  close_log();
  if (command.damaged) return report(text);
  context_.set_command(command.key);
  unsettled_.reset();
  if (command.key.model.empty()) return;
  std::string status = technical_status_in(text);
  if (status.empty()) status = heading_status_;
  unsettled_ = thread_.claims.size();
  add(status.empty() ? Claim::Kind::kMention : Claim::Kind::kCommand, context_.of_logged(command.key),
      status);
}

bool ThreadReader::read_logged_line(std::string_view text) {
  if (const auto verdict = read_verdict_line(text)) {
    add_listing({{{verdict->first, verdict->second}}});
    return true;
  }
  // A listed model may have a line of its log beside it.
  if (const auto words = split_on(text.substr(0, 120), " \t");
      !open_log_ && words.size() > 1 && names_.knows(words[0]))
    return false;
  const LogLine log = read_log_line(text);
  const bool is_indented = text.starts_with("  ") || text.starts_with('\t');
  if (log.header) {
    close_log();
    open_log_ = thread_.claims.size();
    // Never one of a list of fixed cases: a log says for itself how it ended.
    const bool lists_fixed = std::exchange(lists_fixed_, false);
    add(Claim::Kind::kResult, context_.of_logged(*log.header), "");
    lists_fixed_ = lists_fixed;
    has_log_ = true;
    in_list_ = false;
    log_is_indented_ = is_indented;
    unsettled_.reset();
  }
  if (!log.detail.empty()) {
    Claim* last = thread_.claims.empty() ? nullptr : &thread_.claims.back();
    if (last == nullptr || last->message != message_) {
      report(text, "no model stands before this");
    } else if (last->detail.size() < 500) {
      last->detail += (last->detail.empty() ? "" : "; ") + log.detail;
    }
  }
  const std::string status = log.crashed ? status::kInfraError : log.status;
  // An indented "pass" is a line of Python in a traceback.
  const bool is_source_line = status == status::kPass && is_indented && !log_is_indented_;
  const auto subject = open_log_ ? open_log_ : unsettled_;
  const bool ends_a_run =
      log.header || log.is_noise || log.status_stands_alone || (open_log_ && !read_plain_list(text, names_));
  if (subject && !status.empty() && !is_source_line && ends_a_run) {
    thread_.claims[*subject].kind = Claim::Kind::kResult;
    thread_.claims[*subject].status = status;
    open_log_.reset();
    // A status at the end of a longer line may only have been talk.
    unsettled_ = log.status_stands_alone || log.crashed ? std::nullopt : subject;
    return true;
  }
  if (has_log_ && !subject && !is_source_line && (log.crashed || log.status_stands_alone)) {
    // Upstream reports a crash at exit after the status, and that changes no verdict.
    report(text, "no model's output is open here");
    return true;
  }
  return log.header || log.is_noise || is_source_line;
}

void ThreadReader::close_log() {
  if (!open_log_) return;
  Claim& claim = thread_.claims[*std::exchange(open_log_, std::nullopt)];
  claim.status = claim.detail.empty() ? status::kNotRun : status::kFailAccuracy;
  if (claim.detail.empty()) {
    thread_.remarks.push_back(fmt::format("{}: the output of {} has no status; imported as not_run",
                                          file_.place(claim.line), claim.key.model));
  }
}

}  // namespace assay::import
