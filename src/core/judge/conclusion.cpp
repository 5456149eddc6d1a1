#include "core/judge/conclusion.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "core/judge/divergence.h"
#include "core/judge/op_model.h"

namespace assay::judge {
namespace {

constexpr double kEnoughCoverage = 0.8;

// Among equally suspicious ops, the more intricate one is the likelier culprit.
double intricacy(const std::string& op) {
  const OpModel model = model_of(op.substr(op.rfind('.') + 1), false, {}, {});
  if (model.kind == OpKind::kRounded) return 0.6;
  return model.kind == OpKind::kMove ? 0.8 : 1;
}

// How suspicious each op is: it occurs in the wrong kernels, seldom in sound ones, and its gain fits the
// error.
std::map<std::string, double> rate_ops(std::span<const Sighting> sightings, const std::vector<Call>& calls) {
  constexpr double kWithoutFit = 0.5;
  struct Tally {
    double wrong = 0;
    double sound = 0;
    double fit = 0;
    double fitted = 0;
  };
  std::map<std::string, Tally> tallies;
  double wrong_kernels = 0;
  for (const Sighting& sighting : sightings) {
    if (!sighting.candidates.empty()) wrong_kernels += 1;
    for (const Candidate& candidate : sighting.candidates) {
      tallies[candidate.op].wrong += 1;
      if (candidate.fit < 0) continue;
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

void name_ops(Sighting& sighting, const std::map<std::string, double>& ratings) {
  std::ranges::sort(sighting.candidates, {}, [&ratings](const Candidate& candidate) {
    return std::pair(-ratings.at(candidate.op), std::string_view(candidate.op));
  });
  Finding& finding = sighting.finding;
  const auto add = [&finding](const std::string& op) {
    if (!op.empty() && finding.ops.size() < kMaxCulprits &&
        std::ranges::find(finding.ops, op) == finding.ops.end()) {
      finding.ops.push_back(op);
    }
  };
  for (const Candidate& candidate : sighting.candidates) {
    add(candidate.op);
    if (&candidate != &sighting.candidates.front()) continue;
    add(candidate.origin);
    finding.module = candidate.module;
    finding.source = candidate.source;
  }
}

// Gives the most suspicious op every kernel that holds it, then starts again with the rest.
void name_culprits(std::vector<Sighting>& sightings, const std::vector<Call>& calls) {
  auto rest = sightings.begin();
  while (true) {
    const std::map<std::string, double> ratings = rate_ops({rest, sightings.end()}, calls);
    if (ratings.empty()) return;
    const std::string& culprit =
        std::ranges::max_element(ratings, {}, [](const auto& entry) { return entry.second; })->first;
    const auto explained = std::stable_partition(rest, sightings.end(), [&culprit](const Sighting& sighting) {
      return std::ranges::find(sighting.candidates, culprit, &Candidate::op) != sighting.candidates.end();
    });
    for (; rest != explained; ++rest) name_ops(*rest, ratings);
  }
}

// The first sighting that kept evidence speaks for the rest.
void absorb(Finding& finding, Finding other) {
  if (finding.evidence.empty() && !other.evidence.empty()) std::swap(finding, other);
  finding.score = std::max(finding.score, other.score);
  finding.bad_calls += other.bad_calls;
}

std::vector<Finding> merge_by_culprit(std::vector<Sighting> sightings) {
  const auto fault_of = [](const Finding& finding) {
    return std::tuple(finding.side, finding.stage, finding.pass,
                      finding.ops.empty() ? "" : finding.ops.front());
  };
  // Wrong ones first, so that milder calls of a faulty op count towards the same finding.
  std::ranges::stable_sort(sightings, {}, [](const Sighting& sighting) { return sighting.finding.grade; });
  std::vector<Finding> findings;
  for (Sighting& sighting : sightings) {
    const auto same = std::ranges::find(findings, fault_of(sighting.finding), fault_of);
    if (same == findings.end()) {
      findings.push_back(std::move(sighting.finding));
    } else if (same->grade == sighting.finding.grade) {
      absorb(*same, std::move(sighting.finding));
    }
  }
  std::ranges::stable_sort(findings, {},
                           [](const Finding& finding) { return std::pair(finding.grade, -finding.score); });
  return findings;
}

// Each side that was asked for needs one check that judged enough of it.
bool is_conclusive(const std::map<std::string, Coverage>& coverage) {
  const auto holds = [&coverage](const std::set<std::string>& checks) {
    bool asked = false;
    for (const auto& [check, counts] : coverage) {
      if (!checks.contains(check)) continue;
      if (counts.total > 0 && is_enough(counts)) return true;
      asked = asked || counts.total > 0;
    }
    return !asked;
  };
  // The rewrites say nothing of the kernels, so they stand for the compiled side only when asked for alone.
  const bool kernels_matter = coverage.contains("kernels") || coverage.contains("program");
  const bool judged_any =
      std::ranges::any_of(coverage, [](const auto& entry) { return entry.second.judged > 0; });
  return judged_any && holds({"ops"}) &&
         (kernels_matter ? holds({"kernels", "program"}) : holds({"rewrites"}));
}

}  // namespace

bool is_enough(const Coverage& coverage) {
  return static_cast<double>(coverage.judged) >= kEnoughCoverage * static_cast<double>(coverage.total);
}

void conclude(std::vector<Sighting> sightings, CaseResult& result) {
  name_culprits(sightings, result.calls);
  result.findings = merge_by_culprit(std::move(sightings));
  if (!result.findings.empty() && result.findings.front().grade == Grade::kWrong) {
    // A crash that followed is kept in `error`; the wrong numbers are the surer fact.
    result.status = status::kFailAccuracy;
  } else if (result.status == status::kNotRun) {
    result.status = is_conclusive(result.coverage) ? status::kPass : status::kInconclusive;
  }
}

}  // namespace assay::judge
