#include "app/plan/programs.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/fuzz/generator.h"
#include "core/user_error.h"

namespace assay::plan {

namespace {

// Far enough from the largest integer for any run to count on.
constexpr std::int64_t kHighestFirstProgram = std::int64_t{1} << 62;
constexpr std::int64_t kMostPrograms = 1'000'000;

}  // namespace

fuzz::Program program_named(const std::string& name, const std::string& place) {
  const auto parsed = fuzz::Name::parse(name);
  if (!parsed) {
    throw UserError(
        fmt::format("{}'fuzz:{}' names no program: write its number, as in fuzz:17, or fuzz:17-0-3 without "
                    "two statements",
                    place, name));
  }
  return fuzz::generate(*parsed);
}

bool has_mode_among(const fuzz::Program& program, const std::vector<std::string>& modes) {
  return modes.empty() || std::ranges::count(modes, fuzz::case_of(program, {}).key.mode) > 0;
}

std::vector<std::string> program_names(std::int64_t first, std::int64_t count,
                                       const std::vector<std::string>& modes) {
  if (first > kHighestFirstProgram || count > kMostPrograms) {
    throw UserError(fmt::format("the fuzz suite takes a --seed of at most {}, and at most {} --programs",
                                kHighestFirstProgram, kMostPrograms));
  }
  std::vector<std::string> names;
  for (fuzz::Name name{.number = first}; std::ssize(names) < count; ++name.number) {
    if (modes.empty() || has_mode_among(fuzz::generate(name), modes)) names.push_back(name.text());
  }
  return names;
}

void check_fuzz_flags(const Selection& selection, const Plan& plan) {
  const auto is_program = [](const CaseRequest& request) { return request.key.suite == kFuzzSuite; };
  if ((selection.programs > 0 || selection.minutes > 0) && !plan.has_fuzz_suite)
    throw UserError("--programs and --minutes need --suite fuzz");
  if (selection.minutes > 0 && !(selection.include.empty() && selection.exclude.empty()))
    throw UserError("--minutes chooses programs itself, and so takes neither -k nor -x");
  if (!selection.dtypes.empty() && !plan.cases.empty() && std::ranges::all_of(plan.cases, is_program))
    throw UserError("a generated program has its own dtypes, and so takes no --dtype");
}

}  // namespace assay::plan
