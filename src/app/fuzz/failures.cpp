#include "app/fuzz/failures.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "app/formats/text_file.h"
#include "app/run/case_log.h"
#include "app/triage/causes.h"
#include "app/triage/crashes.h"
#include "core/explain/explain.h"
#include "core/fuzz/generator.h"
#include "core/fuzz/reduction.h"

namespace assay::fuzz {
namespace {

std::string error_identity(const CaseResult& result) { return result.status + normalised_error(result); }

// In a kernel or a rewrite the first suspect may be a bystander, so any op in common will do.
bool is_same_fault(const Finding& one, const Finding& other) {
  const auto place = [](const Finding& x) { return std::tie(x.grade, x.side, x.stage, x.pass); };
  if (place(one) != place(other)) return false;
  return one.ops.empty() || std::ranges::find_first_of(one.ops, other.ops) != one.ops.end();
}

}  // namespace

// For one wrong finding of a result, or else for its error.
struct Failures::Search {
  CaseResult* result;
  Finding* finding;
  Reduction reduction;

  [[nodiscard]] const Finding* finding_in(const CaseResult& other) const {
    const auto found = std::ranges::find_if(other.findings,
                                            [&](const Finding& one) { return is_same_fault(*finding, one); });
    return found == other.findings.end() ? nullptr : &*found;
  }
  [[nodiscard]] bool shows_in(const CaseResult& other) const {
    return finding != nullptr ? finding_in(other) != nullptr
                              : error_identity(other) == error_identity(*result);
  }
};

Program program_of(const CaseKey& key) { return generate(Name::parse(key.model).value_or(Name())); }

Failures::Failures(Packs& packs, CaseRequest base, std::filesystem::path run_folder)
    : packs_(packs), base_(std::move(base)), run_folder_(std::move(run_folder)) {}

std::vector<Program> Failures::examine(Results& results) {
  std::vector<Search> searches = searches_for(results);
  while (try_candidates(searches)) {
  }
  std::map<CaseKey, CaseRequest> smallest;
  for (const Search& search : searches) {
    const CaseRequest request = request_for(search.reduction.smallest());
    if (!results.contains(request.key)) smallest[request.key] = request;
  }
  std::vector<CaseRequest> unverified;
  unverified.reserve(smallest.size());
  for (const auto& [key, request] : smallest) unverified.push_back(request);
  const Results verified = packs_.run_alone(unverified);

  std::vector<Program> reduced;
  for (const Search& search : searches) {
    Program program = generate(search.reduction.smallest());
    const CaseKey key = case_of(program, base_).key;
    const CaseResult& alone = verified.contains(key) ? verified.at(key) : results.at(key);
    if (!search.shows_in(alone)) program = program_of(search.result->key);
    if (search.finding != nullptr) {
      // With the bystanders gone, the suspects are surer.
      if (const Finding* again = search.finding_in(alone)) search.finding->ops = again->ops;
      search.finding->variation = signature_of(program);
    }
    if (program.name.text() != search.result->key.model) {
      const auto path = keep(*search.result, fmt::format("reduced-{}.py", program.name.text()), program);
      search.result->notes.push_back(fmt::format("It fails in the same way as fuzz:{}, which has {}: {}",
                                                 program.name.text(),
                                                 counted(std::ssize(program.statements), "statement"), path));
    }
    reduced.push_back(std::move(program));
  }
  return reduced;
}

// An error or an eager op names its own cause, so one search is enough. A hang would make each try slow.
std::vector<Failures::Search> Failures::searches_for(Results& results) {
  std::vector<Search> searches;
  for (auto& [key, result] : results) {
    if (!has_failed(result)) continue;
    const Program program = program_of(key);
    result.notes.push_back("The program is " + keep(result, "program.py", program));
    for (Finding& finding : result.findings) {
      if (finding.grade != Grade::kWrong) continue;
      const bool is_named = finding.stage == Stage::kOp && !finding.ops.empty();
      if (!is_named || reduced_.insert(finding.ops.front()).second)
        searches.push_back({&result, &finding, Reduction(program)});
    }
    const bool has_crashed = result.status == status::kFailToRun || result.status == status::kInfraError ||
                             result.status == status::kEagerFailToRun;
    if (has_crashed && reduced_.insert(error_identity(result)).second)
      searches.push_back({&result, nullptr, Reduction(program)});
  }
  return searches;
}

// One round of every search, in the same packs. False when none has anything left to try.
bool Failures::try_candidates(std::vector<Search>& searches) {
  std::set<CaseKey> listed;
  std::vector<CaseRequest> candidates;
  for (const Search& search : searches) {
    for (const Name& name : search.reduction.candidates()) {
      const CaseRequest request = request_for(name);
      if (listed.insert(request.key).second) candidates.push_back(request);
    }
  }
  Results tried = packs_.run_together(candidates);
  std::erase_if(candidates, [&](const CaseRequest& request) { return tried.contains(request.key); });
  tried.merge(packs_.run_alone(candidates));
  for (Search& search : searches) {
    std::vector<bool> fails;
    for (const Name& name : search.reduction.candidates())
      fails.push_back(search.shows_in(tried.at(request_for(name).key)));
    if (!fails.empty()) search.reduction.learn(fails);
  }
  return !listed.empty();
}

CaseRequest Failures::request_for(const Name& name) const { return case_of(generate(name), base_); }

// Gives its path inside the run.
std::string Failures::keep(CaseResult& result, const std::string& file, const Program& program) const {
  result.evidence_dir = run::evidence_path_of(result.key);
  replace_file(run_folder_ / result.evidence_dir / file, source_of(program));
  return result.evidence_dir + "/" + file;
}

}  // namespace assay::fuzz
