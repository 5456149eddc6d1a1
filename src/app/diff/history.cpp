#include "app/diff/history.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "app/diff/line_up.h"
#include "app/formats/statuses.h"
#include "app/run/identity.h"
#include "app/store/store.h"
#include "app/text/strings.h"

namespace assay {
namespace {

char mark_of(const std::string& status) {
  if (status.empty() || status == status::kNotRun || status == status::kSkipped) return '-';
  return is_passing(status) ? 'P' : 'F';
}

// For each run, the first run with the same stack and settings.
std::vector<std::size_t> first_with_same_stack(const std::vector<RunInfo>& infos) {
  std::vector<std::size_t> firsts;
  for (const RunInfo& info : infos) {
    const auto first = std::ranges::find_if(infos, [&](const RunInfo& other) {
      return &other == &info ||
             (!info.fingerprint.empty() && other.fingerprint == info.fingerprint &&
              other.settings == info.settings && run::sources_difference(other, info).empty());
    });
    firsts.push_back(static_cast<std::size_t>(first - infos.begin()));
  }
  return firsts;
}

// Why the case is flaky; empty if it is not. `verdicts` has a p or an f for each result.
std::string why_flaky(const CaseHistory& history, const std::string& verdicts,
                      const std::vector<std::size_t>& stacks) {
  if (std::ranges::any_of(history.runs, &Sighting::raced))
    return "wrong in only some repeats on the same inputs";
  std::string by_stack(stacks.size(), '-');
  for (std::size_t run = 0; run < stacks.size(); ++run) {
    const char mark = mark_of(history.runs[run].status);
    char& seen = by_stack[stacks[run]];
    if (mark != '-' && seen != '-' && seen != mark) return "passed and failed on the same stack";
    if (mark != '-') seen = mark;
  }
  // Three runs or more between two changes look like a fault and its fix.
  static const RE2 kQuickReturn("pf{1,2}p|fp{1,2}f|pf+p+f|fp+f+p");
  if (!RE2::PartialMatch(verdicts, kQuickReturn)) return "";
  return fmt::format("failed {} of {} times, on and off", std::ranges::count(verdicts, 'f'), verdicts.size());
}

void judge_trend(CaseHistory& history, const std::vector<std::size_t>& stacks,
                 const std::vector<std::string>& names) {
  std::string verdicts = lowercase(history.marks());
  std::erase(verdicts, '-');
  if (verdicts.empty()) return;
  history.why = why_flaky(history, verdicts, stacks);
  if (!history.why.empty()) {
    history.trend = Trend::kFlaky;
    return;
  }
  const bool fails = verdicts.back() == 'f';
  const bool has_changed = verdicts.find_first_not_of(verdicts.back()) != std::string::npos;
  if (fails) history.trend = has_changed ? Trend::kNewlyFailing : Trend::kFailing;
  if (!fails) history.trend = has_changed ? Trend::kFixed : Trend::kPassing;

  // Back from the end, to the first run of the present stretch.
  for (std::size_t run = names.size(); run-- > 0 && (fails || has_changed);) {
    const std::string& status = history.runs[run].status;
    if (mark_of(status) == (fails ? 'P' : 'F')) break;
    if (mark_of(status) != '-') history.why = fmt::format("{} since {}", status, names[run]);
  }
}

}  // namespace

std::string CaseHistory::marks() const {
  std::string text;
  for (const Sighting& seen : runs) {
    for (const std::string& status : seen.earlier) text += lowercase(std::string(1, mark_of(status)));
    text += mark_of(seen.status);
  }
  return text;
}

History history_of(const std::vector<std::filesystem::path>& runs) {
  History history;
  std::vector<CaseKey> rows;
  std::vector<RunInfo> infos;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    const Store store = Store::open(runs[run]);
    std::vector<CaseResult> cases = store.load();
    const std::vector<std::size_t> positions = line_up(rows, cases);
    while (history.cases.size() < rows.size()) {
      history.cases.push_back({rows[history.cases.size()], std::vector<Sighting>(runs.size())});
    }
    for (std::size_t i = 0; i < cases.size(); ++i) {
      const bool raced = std::ranges::any_of(cases[i].findings, [](const Finding& finding) {
        return finding.grade == Grade::kWrong && finding.bad_runs < finding.runs;
      });
      history.cases[positions[i]].runs[run] = {std::move(cases[i].status), std::move(cases[i].history),
                                               raced};
    }
    history.runs.push_back(runs[run].string());
    infos.push_back(store.info());
  }
  const std::vector<std::size_t> stacks = first_with_same_stack(infos);
  for (CaseHistory& each : history.cases) judge_trend(each, stacks, history.runs);
  return history;
}

}  // namespace assay
