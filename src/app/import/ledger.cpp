#include "app/import/ledger.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "app/formats/scenario.h"
#include "app/formats/statuses.h"
#include "app/text/strings.h"

namespace assay::import {
namespace {

constexpr std::array kKeyFieldsBesideModel{&CaseKey::suite, &CaseKey::dtype, &CaseKey::mode,
                                           &CaseKey::device};

bool fits_scenario(const CaseKey& partial, const CaseKey& key) {
  return std::ranges::all_of(kKeyFieldsBesideModel, [&](auto field) {
    return (partial.*field).empty() || (key.*field).empty() || partial.*field == key.*field;
  });
}

bool is_sweep(const Claim& claim) { return claim.kind > Claim::Kind::kRevision; }

// A link may carry a password before its host, or a token in its query.
bool is_safe_to_keep(const std::string& link) {
  return !link.empty() && link.size() < 300 && link.find_first_of("@?=") == std::string::npos;
}

}  // namespace

void Ledger::apply(Thread& thread) {
  ++thread_;
  const std::span<const Claim> claims = thread.claims;
  for (auto begin = claims.begin(); begin != claims.end();) {
    const auto end =
        std::find_if(begin, claims.end(), [&](const Claim& each) { return each.message != begin->message; });
    apply_message(thread, {begin, end});
    begin = end;
  }
  remark_on_unlisted(thread);
}

void Ledger::apply_message(Thread& thread, std::span<const Claim> message) {
  std::set<std::string> with_results;
  int commands = 0;
  for (const Claim& claim : message) {
    if (claim.kind == Claim::Kind::kResult) with_results.insert(lowercase(claim.key.model));
    commands += claim.kind == Claim::Kind::kCommand || claim.kind == Claim::Kind::kMention ? 1 : 0;
  }
  int assumed = 0;
  for (const Claim& claim : message) {
    // Several commands are a list of cases. One, beside results for its model, shows how to run those.
    const bool is_command = claim.kind == Claim::Kind::kCommand || claim.kind == Claim::Kind::kMention;
    const bool is_example = is_command && commands <= 2 && with_results.contains(lowercase(claim.key.model));
    if (is_sweep(claim)) {
      sweep(thread, message, claim);
    } else if (!is_example) {
      const std::size_t before = entries_.size();
      record(thread, claim);
      if (claim.kind == Claim::Kind::kMention && entries_.size() > before && assumed++ == 0) {
        thread.remarks.push_back(fmt::format(
            "{}:{}: cases given with no status are imported as fail_accuracy", thread.name, claim.line));
      }
    }
  }
}

std::vector<std::size_t> Ledger::find(const Claim& claim) const {
  std::vector<std::size_t> found;
  const auto bucket = by_model_.find(lowercase(claim.key.model));
  if (bucket == by_model_.end()) return found;
  for (const std::size_t index : bucket->second) {
    const Entry& entry = entries_[index];
    const CaseKey& key = entry.result.key;
    if (!fits_scenario(claim.key, key)) continue;
    // A reply may leave out the dtype and mode of a case that its thread has described.
    const bool is_reply = claim.kind == Claim::Kind::kRevision ||
                          (entry.thread == thread_ && entry.first_message < claim.message);
    // A title may name a model whose dtype and mode come only with its log.
    const auto agree = [&](const std::string& earlier, const std::string& now) {
      return earlier == now || (earlier.empty() && entry.thread == thread_);
    };
    if (is_reply || (agree(key.dtype, claim.key.dtype) && agree(key.mode, claim.key.mode)))
      found.push_back(index);
  }
  return found;
}

void Ledger::record(const Thread& thread, const Claim& claim) {
  std::vector<std::size_t> found = find(claim);
  std::string status = claim.status;
  if (found.empty() && claim.kind != Claim::Kind::kRevision) {
    found = {entries_.size()};
    by_model_[lowercase(claim.key.model)].push_back(entries_.size());
    CaseResult& result = entries_.emplace_back().result;
    result.key = claim.key;
    result.status = claim.status_before;
    if (status.empty()) status = status::kFailAccuracy;
  }
  for (const std::size_t index : found) {
    Entry& entry = entries_[index];
    CaseResult& result = entry.result;
    // A command that is only quoted says nothing new.
    if (status.empty() && claim.kind == Claim::Kind::kMention) continue;
    if (claim.kind != Claim::Kind::kRevision) result.key = completed(std::move(result.key), claim.key);
    revise(entry, thread, claim, status.empty() ? result.status : status);
    if (!claim.detail.empty() && !is_passing(result.status)) result.upstream_detail = claim.detail;
    if (claim.batch_size > 0) result.batch_size = claim.batch_size;
    const std::string issue = "issue: " + claim.issue;
    if (is_safe_to_keep(claim.issue) && std::ranges::count(result.notes, issue) == 0)
      result.notes.push_back(issue);
  }
}

void Ledger::revise(Entry& entry, const Thread& thread, const Claim& claim, const std::string& status) const {
  CaseResult& result = entry.result;
  if (!result.status.empty() && result.status != status) {
    result.history.push_back(result.status);
    if (!entry.place.empty()) {
      const std::string detail = std::exchange(result.upstream_detail, "");
      result.notes.push_back(
          fmt::format("was {} at {}{}{}", result.status, entry.place, detail.empty() ? "" : ": ", detail));
    }
  }
  result.status = status;
  if (entry.thread != thread_) entry.first_message = claim.message;
  entry.thread = thread_;
  entry.message = claim.message;
  entry.place = fmt::format("{}:{}", thread.name, claim.line);
}

void Ledger::sweep(Thread& thread, std::span<const Claim> message, const Claim& statement) {
  const auto position = static_cast<std::size_t>(&statement - message.data());
  const bool points_below = statement.kind == Claim::Kind::kOnlyTheFollowingFail &&
                            !std::ranges::all_of(message.subspan(position), is_sweep);
  std::set<std::size_t> named;
  std::set<std::string> suites;
  for (const Claim& claim : points_below ? message.subspan(position) : message) {
    if (is_sweep(claim)) continue;
    for (const std::size_t index : find(claim)) named.insert(index);
    suites.insert(claim.key.suite);
  }
  if (suites.empty() && statement.kind != Claim::Kind::kAllAreFixed) return;

  if (thread.incomplete_messages.contains(statement.message)) {
    thread.remarks.push_back(
        fmt::format("{}:{}: this message's list is incomplete, so the failures it leaves out still fail",
                    thread.name, statement.line));
    return;
  }

  // A reply saved as a file of its own is about the earlier files, as far as they share its suites.
  const bool opens_thread = std::ranges::count(entries_, thread_, &Entry::thread) == 0;
  int fixed = 0;
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    const CaseKey& key = entry.result.key;
    const bool in_scope = opens_thread ? suites.contains(key.suite) : entry.thread == thread_;
    if (in_scope && !named.contains(i) && is_failing(entry.result.status) &&
        fits_scenario(statement.key, key)) {
      revise(entry, thread, statement, status::kPass);
      ++fixed;
    }
  }
  if (fixed > 0) {
    thread.remarks.push_back(
        fmt::format("{}:{}: says that the earlier failures it does not list are fixed; {} now pass",
                    thread.name, statement.line, fixed));
  }
}

void Ledger::remark_on_unlisted(Thread& thread) {
  const auto last = std::find_if(thread.claims.rbegin(), thread.claims.rend(), [](const Claim& claim) {
    return claim.kind <= Claim::Kind::kCommand && is_failing(claim.status);
  });
  if (last == thread.claims.rend()) return;
  int unlisted = 0;
  for (Entry& entry : entries_) {
    if (entry.thread != thread_ || entry.message >= last->message || !is_failing(entry.result.status))
      continue;
    entry.result.notes.emplace_back(
        "the thread's last list of failures leaves it out, but nothing says that it is fixed");
    ++unlisted;
  }
  if (unlisted > 0) {
    thread.remarks.push_back(
        fmt::format("{}:{}: the last list leaves out {} earlier failures; nothing says that they are fixed, "
                    "so they still fail",
                    thread.name, last->line, unlisted));
  }
}

std::vector<CaseResult> Ledger::results() && {
  std::vector<CaseResult> results;
  results.reserve(entries_.size());
  for (Entry& entry : entries_) {
    CaseResult& result = results.emplace_back(std::move(entry.result));
    result.key = completed(std::move(result.key), {kUnknown, kUnknown, kUnknown, kUnknown, kUnknown});
    if (!lacks_verdict(result.status)) result.upstream_status = result.status;
    result.notes.push_back("imported from " + entry.place);
  }
  return results;
}

}  // namespace assay::import
