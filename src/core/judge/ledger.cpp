#include "core/judge/ledger.h"

#include <algorithm>

namespace assay::judge {

Ledger::Ledger(const std::vector<std::string>& checks) {
  for (const std::string& check : checks) coverage_[check] = {};
}

void Ledger::add_judged(const std::string& check, int count) {
  coverage_[check].judged += count;
  coverage_[check].total += count;
}

void Ledger::add_unchecked(Unchecked unchecked) {
  coverage_[unchecked.check].total += unchecked.count;
  const auto kind_of = [](const Unchecked& one) { return std::tie(one.check, one.reason, one.what); };
  const auto same = std::ranges::find(unchecked_, kind_of(unchecked), kind_of);
  if (same == unchecked_.end()) {
    unchecked_.push_back(std::move(unchecked));
  } else {
    same->count += unchecked.count;
  }
}

Finding& Ledger::add_occurrence(Occurrence occurrence) {
  return occurrences_.emplace_back(std::move(occurrence)).finding;
}

void Ledger::add_call(Call call) {
  call.position = calls_by_check_[call.check]++;
  const auto [entry, is_new] = call_positions_.try_emplace(
      {call.check, call.ops, call.backward, call.inputs, call.outcome}, calls_.size());
  if (is_new) {
    calls_.push_back(std::move(call));
    return;
  }
  Call& first = calls_[entry->second];
  first.score = std::max(first.score, call.score);
  first.count += call.count;
}

bool Ledger::is_complete(const std::string& check) const {
  const auto found = coverage_.find(check);
  return found != coverage_.end() && found->second.judged == found->second.total;
}

std::vector<Finding> Ledger::wrong_so_far(Side side) const {
  std::vector<Finding> wrong;
  for (const Occurrence& occurrence : occurrences_) {
    const Finding& finding = occurrence.finding;
    if (finding.grade == Grade::kWrong && finding.side == side) wrong.push_back(finding);
  }
  return wrong;
}

CaseResult Ledger::conclude(CaseResult result) const {
  result.coverage = coverage_;
  result.unchecked = unchecked_;
  result.calls = calls_;
  result.findings = findings_from({occurrences_.begin(), occurrences_.end()}, calls_);
  if (!result.findings.empty() && result.findings.front().grade == Grade::kWrong) {
    // A crash that followed is kept in `error`; the wrong numbers are the surer fact.
    result.status = status::kFailAccuracy;
    return result;
  }
  if (result.status != status::kNotRun) return result;
  if (std::ranges::all_of(coverage_, [](const auto& entry) { return entry.second.total == 0; })) {
    const std::string check = coverage_.empty() ? "" : coverage_.begin()->first;
    result.unchecked.push_back({.check = check, .what = "the program", .reason = Reason::kNoResults});
  }
  result.status = result.unchecked.empty() ? status::kPass : status::kInconclusive;
  return result;
}

}  // namespace assay::judge
