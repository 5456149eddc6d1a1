#include "app/repro/crash.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::repro {
namespace {

// For one op on a sample's few elements, whatever time the run gave a whole sample.
constexpr double kMostPatienceSeconds = 60;

// From the words of run/running_case.cpp for a lost worker, or of audit/sampling.py for a sample that raises.
bool read_failed_sample(const CaseResult& result, Finding& place) {
  static const RE2 kLost(R"(^(?:WorkerDied|Timeout|OutOfMemory): .* in sample (\d+))");
  static const RE2 kRaises(R"(^--sample (\d+) raises )");
  static const RE2 kRaisesWithSeed(R"(^--sample (\d+) --seed (-?\d+) raises )");
  return RE2::PartialMatch(result.error, kLost, &place.sample) ||
         std::ranges::any_of(result.notes, [&place](const std::string& note) {
           return RE2::PartialMatch(note, kRaises, &place.sample) ||
                  RE2::PartialMatch(note, kRaisesWithSeed, &place.sample, &place.seed);
         });
}

}  // namespace

std::optional<std::string> Crash::seen_in(const platform::Completed& script) const {
  if (script.succeeded() || script.output.find(kCallingLine) == std::string::npos) return std::nullopt;
  const std::string kind = error.substr(0, error.find(':'));
  const auto lines = split_on(script.errors, "\r\n");
  const bool hung = std::ranges::any_of(lines, [](auto line) { return line.starts_with("Timeout ("); });
  if (hung != is_hang()) return std::nullopt;
  if (hung) return fmt::format("it was still running after {} s", patience_seconds);
  if (kind == "WorkerDied" || kind == "OutOfMemory") {
    // A worker that finds its device unusable exits by itself, where a script raises.
    if (script.exit.signal != 0 || script.exit.code < 0) return "it " + describe(script.exit);
    if (error.find("exited") == std::string::npos) return std::nullopt;
    return fmt::format("it {}: {}", describe(script.exit), printable_line(last_line(script.errors)));
  }
  const RE2 raised(fmt::format(R"((?:[\w.]+\.)?{}(?::.*)?)", RE2::QuoteMeta(kind)));
  const auto line = std::ranges::find_if(lines, [&raised](auto one) { return RE2::FullMatch(one, raised); });
  return line == lines.end() ? std::nullopt : std::optional(printable_line(*line));
}

Crash crash_of(const CaseResult& result, const Settings& settings) {
  Crash crash{.error = result.error, .patience_seconds = kMostPatienceSeconds};
  crash.place.side = settings.checks == std::vector<std::string>{"ops"} ? Side::kEager : Side::kCompiled;
  crash.place.stage = Stage::kProgram;
  crash.place.seed = settings.seed;
  if (result.key.suite == kOpsSuite && !read_failed_sample(result, crash.place))
    throw UserError("no one sample is known to have failed: " + excerpt(result.error));
  static const RE2 kLimit(R"(^Timeout: .* after ([\d.]+) s)");
  if (double limit = 0; RE2::PartialMatch(result.error, kLimit, &limit))
    crash.patience_seconds = std::min(limit, kMostPatienceSeconds);
  return crash;
}

}  // namespace assay::repro
