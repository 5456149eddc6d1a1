#include "app/import/ledger.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>
#include <unordered_map>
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

bool is_command(const Claim& claim) {
  return claim.kind == Claim::Kind::kCommand || claim.kind == Claim::Kind::kMention;
}

// A link may carry a password before its host, or a token in its query.
bool is_safe_to_keep(const std::string& link) {
  return !link.empty() && link.size() < 300 && link.find_first_of("@?=") == std::string::npos;
}

class Ledger {
 public:
  explicit Ledger(Thread& thread) : thread_(thread) {}

  void apply(std::span<const Claim> message) {
    std::set<std::string> with_results;
    int commands = 0;
    for (const Claim& claim : message) {
      if (claim.kind == Claim::Kind::kResult) with_results.insert(lowercase(claim.key.model));
      commands += is_command(claim) ? 1 : 0;
    }
    int assumed = 0;
    for (const Claim& claim : message) {
      // Several commands are a list of cases. One, beside results for its model, shows how to run those.
      if (is_command(claim) && commands <= 2 && with_results.contains(lowercase(claim.key.model))) continue;
      const std::size_t before = entries_.size();
      claim.is_sweep() ? sweep(message, claim) : record(claim);
      if (claim.kind == Claim::Kind::kMention && entries_.size() > before && assumed++ == 0)
        remark(claim, "cases given with no status are imported as fail_accuracy");
    }
  }

  std::vector<CaseResult> results() && {
    remark_on_unlisted();
    std::vector<CaseResult> results;
    results.reserve(entries_.size());
    for (Entry& entry : entries_) {
      CaseResult& result = results.emplace_back(std::move(entry.result));
      result.key = completed(std::move(result.key), {kUnknown, kUnknown, kUnknown, kUnknown, kUnknown});
      if (!lacks_verdict(result.status)) result.upstream_status = result.status;
      result.notes.push_back("imported from " + place_of(*entry.last));
    }
    return results;
  }

 private:
  struct Entry {
    CaseResult result;
    int first_message = 0;
    const Claim* last = nullptr;
  };

  [[nodiscard]] std::string place_of(const Claim& claim) const {
    return fmt::format("{}:{}", thread_.name, claim.line);
  }
  void remark(const Claim& claim, const std::string& text) {
    thread_.remarks.push_back(place_of(claim) + ": " + text);
  }

  // The cases that a claim is about.
  [[nodiscard]] std::vector<std::size_t> find(const Claim& claim) const {
    const auto bucket = by_model_.find(lowercase(claim.key.model));
    std::vector<std::size_t> found = bucket == by_model_.end() ? std::vector<std::size_t>() : bucket->second;
    std::erase_if(found, [&](std::size_t index) {
      const CaseKey& key = entries_[index].result.key;
      // A reply may leave out the dtype and mode of a case that its thread has described.
      const bool is_reply = entries_[index].first_message < claim.message;
      const bool says_less =
          (claim.key.dtype.empty() && !key.dtype.empty()) || (claim.key.mode.empty() && !key.mode.empty());
      return !fits_scenario(claim.key, key) || (says_less && !is_reply);
    });
    return found;
  }

  void record(const Claim& claim) {
    std::vector<std::size_t> found = find(claim);
    std::string status = claim.status;
    if (found.empty()) {
      found = {entries_.size()};
      by_model_[lowercase(claim.key.model)].push_back(entries_.size());
      entries_.push_back({{.key = claim.key, .status = claim.status_before}, claim.message, &claim});
      if (status.empty()) status = status::kFailAccuracy;
    }
    // A command that is only quoted says nothing new.
    if (status.empty() && claim.kind == Claim::Kind::kMention) return;
    for (const std::size_t index : found) {
      Entry& entry = entries_[index];
      CaseResult& result = entry.result;
      if (entry.last->message == claim.message && entry.last->origin != claim.origin &&
          is_failing(result.status) && result.status != status) {
        remark(claim,
               fmt::format("{} has two results from different backends or machines; kept {} from line {}",
                           claim.key.model, result.status, entry.last->line));
        continue;
      }
      result.key = completed(std::move(result.key), claim.key);
      revise(entry, claim, status.empty() ? result.status : status);
      if (!claim.detail.empty() && !is_passing(result.status)) result.upstream_detail = claim.detail;
      if (claim.batch_size > 0) result.batch_size = claim.batch_size;
      const std::string issue = "issue: " + claim.issue;
      if (is_safe_to_keep(claim.issue) && std::ranges::count(result.notes, issue) == 0)
        result.notes.push_back(issue);
    }
  }

  void revise(Entry& entry, const Claim& claim, const std::string& status) const {
    CaseResult& result = entry.result;
    if (!result.status.empty() && result.status != status) {
      result.history.push_back(result.status);
      const std::string detail = std::exchange(result.upstream_detail, "");
      result.notes.push_back(fmt::format("was {} at {}{}{}", result.status, place_of(*entry.last),
                                         detail.empty() ? "" : ": ", detail));
    }
    result.status = status;
    entry.last = &claim;
  }

  void sweep(std::span<const Claim> message, const Claim& statement) {
    const auto below = message.subspan(static_cast<std::size_t>(&statement - message.data()));
    if (std::ranges::all_of(message, &Claim::is_sweep) && statement.kind != Claim::Kind::kAllAreFixed) return;
    if (thread_.incomplete_messages.contains(statement.message))
      return remark(statement, "this message's list is incomplete, so the failures it leaves out still fail");
    const bool points_below =
        statement.kind == Claim::Kind::kOnlyTheFollowingFail && !std::ranges::all_of(below, &Claim::is_sweep);
    std::set<std::size_t> named;
    for (const Claim& claim : points_below ? below : message)
      std::ranges::copy(find(claim), std::inserter(named, named.end()));
    int fixed = 0;
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const CaseResult& result = entries_[i].result;
      if (named.contains(i) || !is_failing(result.status) || !fits_scenario(statement.key, result.key))
        continue;
      revise(entries_[i], statement, status::kPass);
      ++fixed;
    }
    if (fixed > 0)
      remark(statement,
             fmt::format("says that the earlier failures it does not list are fixed; {} now pass", fixed));
  }

  void remark_on_unlisted() {
    const auto last = std::find_if(thread_.claims.rbegin(), thread_.claims.rend(), [](const Claim& claim) {
      return claim.kind <= Claim::Kind::kCommand && is_failing(claim.status);
    });
    if (last == thread_.claims.rend()) return;
    int unlisted = 0;
    for (Entry& entry : entries_) {
      if (entry.last->message >= last->message || !is_failing(entry.result.status)) continue;
      entry.result.notes.emplace_back(
          "the thread's last list of failures leaves it out, but nothing says that it is fixed");
      ++unlisted;
    }
    if (unlisted == 0) return;
    remark(*last, fmt::format("the last list leaves out {} earlier failures; nothing says that they are "
                              "fixed, so they still fail",
                              unlisted));
  }

  Thread& thread_;
  std::vector<Entry> entries_;
  std::unordered_map<std::string, std::vector<std::size_t>> by_model_;  // in lower case
};

}  // namespace

std::vector<CaseResult> cases_of(Thread& thread) {
  Ledger ledger(thread);
  for (auto begin = thread.claims.begin(); begin != thread.claims.end();) {
    const auto end = std::ranges::upper_bound(thread.claims, begin->message, {}, &Claim::message);
    ledger.apply({std::exchange(begin, end), end});
  }
  return std::move(ledger).results();
}

}  // namespace assay::import
