#include "app/triage/culprits.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

namespace assay {
namespace {

// Below this likelihood ratio, an op fails too reliably to be a bystander of another's fault.
constexpr double kLeastLikelihood = 0.05;

// The findings that put one op first.
struct Suspicion {
  std::vector<Finding*> findings;
  std::set<std::string_view> models;
  std::set<std::string> always_with;  // the ops that every one of them lists, the suspect included
};

class CulpritVote {
 public:
  CulpritVote(std::span<const FindingInCase> findings, const CallIndex& index)
      : index_(index), in_kernels_(findings.front().finding->stage == Stage::kKernel) {
    for (const auto& [finding, key] : findings) {
      const std::vector<std::string>& ops = finding->ops;
      if (ops.empty()) continue;
      Suspicion& suspicion = open_[ops.front()];
      if (suspicion.findings.empty()) suspicion.always_with = {ops.begin(), ops.end()};
      std::erase_if(suspicion.always_with,
                    [&](const std::string& op) { return std::ranges::find(ops, op) == ops.end(); });
      suspicion.findings.push_back(finding);
      suspicion.models.insert(key->model);
    }
  }

  // Settles the op that explains the most findings, and says whether there was one.
  bool settle_one() {
    std::map<std::string, std::vector<std::string>> present_in;  // by op, the suspects it is always with
    for (const auto& [suspect, suspicion] : open_) {
      for (const std::string& op : suspicion.always_with) present_in[op].push_back(suspect);
    }
    std::string culprit;
    std::tuple<std::size_t, double, std::size_t> most;
    for (auto& [op, suspects] : present_in) {
      if (suspects.size() < 2) continue;
      std::erase_if(suspects, [this, &candidate = op](const std::string& suspect) {
        return !explains(candidate, suspect);
      });
      if (suspects.size() < 2) continue;
      std::size_t explained = 0;
      for (const std::string& suspect : suspects) explained += votes(suspect);
      if (const std::tuple merit(explained, failure_rate(op), votes(op)); merit > most) {
        most = merit;
        culprit = op;
      }
    }
    if (culprit.empty()) return false;
    for (const std::string& suspect : present_in[culprit]) {
      for (Finding* finding : open_[suspect].findings) {
        const auto found = std::ranges::find(finding->ops, culprit);
        std::rotate(finding->ops.begin(), found, found + 1);
      }
      open_.erase(suspect);
    }
    return true;
  }

 private:
  [[nodiscard]] std::size_t votes(const std::string& op) const {
    const auto found = open_.find(op);
    return found == open_.end() ? 0 : found->second.findings.size();
  }

  // Whether `suspect` may be a bystander of a fault in `op`, which is present wherever it is suspected.
  bool explains(const std::string& op, const std::string& suspect) {
    if (op == suspect) return true;
    const auto suspicion = open_.find(op);
    if (!in_kernels_) {
      // Rewrites leave no sound calls to go by, so the two must each list the other.
      return suspicion != open_.end() && suspicion->second.always_with.contains(suspect);
    }
    const double ratio = failure_rate(op) / failure_rate(suspect);
    // Overruling every case takes evidence.
    if (suspicion == open_.end()) return ratio > 1 && in_bad_kernels_.contains(op);
    const std::size_t models = open_.at(suspect).models.size();
    // An op that is sound more often needs more models on its side.
    if (ratio < 1 && suspicion->second.models.size() <= models) return false;
    return std::pow(ratio, static_cast<double>(models)) >= kLeastLikelihood;
  }

  // The share of the kernels through `op` that are not sound.
  double failure_rate(const std::string& op) {
    const auto [rate, is_new] = failure_rates_.try_emplace(op, 1);
    if (is_new && in_kernels_) {
      double bad = 0;
      double sound = 0;
      for (const Call& call : index_(op)) {
        if (call.check == "kernels") (call.outcome == Outcome::kSound ? sound : bad) += call.count;
      }
      if (bad > 0) in_bad_kernels_.insert(op);
      bad = std::max(bad, 1.0);
      rate->second = bad / (bad + sound);
    }
    return rate->second;
  }

  const CallIndex& index_;
  bool in_kernels_;
  std::map<std::string, Suspicion> open_;  // by suspect
  std::map<std::string, double> failure_rates_;
  std::set<std::string> in_bad_kernels_;  // a finding also lists ops that were decomposed away
};

}  // namespace

void agree_on_culprits(std::span<const FindingInCase> findings, const CallIndex& index) {
  // An eager op is judged alone, so there is no doubt about it.
  if (findings.empty() || findings.front().finding->stage == Stage::kOp) return;
  CulpritVote vote(findings, index);
  while (vote.settle_one()) {
  }
}

}  // namespace assay
