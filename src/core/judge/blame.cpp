#include "core/judge/blame.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <tuple>

#include "core/judge/divergence.h"
#include "core/semantics/op_table.h"

namespace assay::judge {
namespace {

// Among equally suspicious ops, the more intricate one is the likelier culprit.
double intricacy(const std::string& op) {
  const semantics::Row row = semantics::row_of(op);
  if (row.kind == semantics::Kind::kRounded && !row.has_conventions) return 0.6;
  return row.kind == semantics::Kind::kMove ? 0.8 : 1;
}

// How suspicious each op is: it occurs in the wrong kernels, seldom in sound ones, and its gain fits the
// error.
std::map<std::string, double> rate_ops(std::span<const Occurrence> occurrences,
                                       const std::vector<Call>& calls) {
  constexpr double kWithoutFit = 0.5;
  struct Tally {
    double wrong = 0;
    double sound = 0;
    double fit = 0;
    double fitted = 0;
  };
  std::map<std::string, Tally> tallies;
  double wrong_kernels = 0;
  for (const Occurrence& occurrence : occurrences) {
    if (!occurrence.candidates.empty()) wrong_kernels += 1;
    for (const Candidate& candidate : occurrence.candidates) {
      tallies[candidate.op].wrong += 1;
      if (candidate.fit == kNotFitted) continue;
      tallies[candidate.op].fit += candidate.fit;
      tallies[candidate.op].fitted += 1;
    }
  }
  for (const Call& call : calls) {
    if (call.check != "kernels" || call.outcome != Outcome::kSound) continue;
    for (const std::string& op : call.ops) {
      if (const auto found = tallies.find(op); found != tallies.end()) found->second.sound += call.count;
    }
  }
  std::map<std::string, double> ratings;
  for (const auto& [op, tally] : tallies) {
    // One fault that explains every kernel is likelier than two that explain some each.
    const double explains = tally.wrong * (tally.wrong == wrong_kernels ? 2 : 1);
    const double overlap = explains * tally.wrong / std::sqrt(tally.wrong + tally.sound);
    ratings[op] = overlap * intricacy(op) * (kWithoutFit + tally.fit / std::max(tally.fitted, 1.0));
  }
  return ratings;
}

void name_ops(Occurrence& occurrence, const std::map<std::string, double>& ratings) {
  std::ranges::sort(occurrence.candidates, {}, [&ratings](const Candidate& candidate) {
    return std::pair(-ratings.at(candidate.op), std::string_view(candidate.op));
  });
  Finding& finding = occurrence.finding;
  const auto add = [&finding](const std::string& op) {
    if (!op.empty() && finding.ops.size() < kMaxCulprits &&
        std::ranges::find(finding.ops, op) == finding.ops.end()) {
      finding.ops.push_back(op);
    }
  };
  for (const Candidate& candidate : occurrence.candidates) {
    add(candidate.op);
    if (&candidate != &occurrence.candidates.front()) continue;
    add(candidate.origin);
    finding.module = candidate.module;
    finding.source = candidate.source;
  }
}

// Gives the most suspicious op every kernel that holds it, then starts again with the rest.
void name_culprits(std::vector<Occurrence>& occurrences, const std::vector<Call>& calls) {
  auto rest = occurrences.begin();
  while (true) {
    const std::map<std::string, double> ratings = rate_ops({rest, occurrences.end()}, calls);
    if (ratings.empty()) return;
    const std::string& culprit =
        std::ranges::max_element(ratings, {}, [](const auto& entry) { return entry.second; })->first;
    const auto explained =
        std::stable_partition(rest, occurrences.end(), [&culprit](const Occurrence& occurrence) {
          return std::ranges::find(occurrence.candidates, culprit, &Candidate::op) !=
                 occurrence.candidates.end();
        });
    for (; rest != explained; ++rest) name_ops(*rest, ratings);
  }
}

// The first occurrence that kept evidence speaks for the rest.
void absorb(Finding& finding, Finding other) {
  if (finding.evidence.empty() && !other.evidence.empty()) std::swap(finding, other);
  finding.score = std::max(finding.score, other.score);
  finding.bad_calls += other.bad_calls;
}

std::vector<Finding> merge_by_culprit(std::vector<Occurrence> occurrences) {
  const auto fault_of = [](const Finding& finding) {
    return std::tuple(finding.side, finding.stage, finding.pass,
                      finding.ops.empty() ? "" : finding.ops.front());
  };
  // Wrong ones first, so that milder calls of a faulty op count towards the same finding.
  std::ranges::stable_sort(occurrences, {},
                           [](const Occurrence& occurrence) { return occurrence.finding.grade; });
  std::vector<Finding> findings;
  for (Occurrence& occurrence : occurrences) {
    const auto same = std::ranges::find(findings, fault_of(occurrence.finding), fault_of);
    if (same == findings.end()) {
      findings.push_back(std::move(occurrence.finding));
    } else if (same->grade == occurrence.finding.grade) {
      absorb(*same, std::move(occurrence.finding));
    }
  }
  std::ranges::stable_sort(findings, {},
                           [](const Finding& finding) { return std::pair(finding.grade, -finding.score); });
  return findings;
}

}  // namespace

std::vector<Finding> findings_from(std::vector<Occurrence> occurrences, const std::vector<Call>& calls) {
  name_culprits(occurrences, calls);
  return merge_by_culprit(std::move(occurrences));
}

}  // namespace assay::judge
