#include "app/plan/suites.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "app/formats/scenario.h"
#include "app/text/nearest.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay::plan {
namespace {

std::vector<std::shared_ptr<const RE2>> compile_name_patterns(const std::vector<std::string>& patterns) {
  RE2::Options options(RE2::Quiet);
  options.set_case_sensitive(false);
  std::vector<std::shared_ptr<const RE2>> compiled;
  for (const auto& pattern : patterns) {
    const auto& regex = compiled.emplace_back(std::make_shared<RE2>(pattern, options));
    if (!regex->ok())
      throw UserError(fmt::format("'{}' is not a regular expression: {}", pattern, regex->error()));
  }
  return compiled;
}

}  // namespace

std::string checked_suite(const std::string& typed) {
  if (auto suite = any_suite_named(typed); !suite.empty()) return suite;
  auto suites = kSuites;
  suites.insert(suites.end(), kOwnSuites.begin(), kOwnSuites.end());
  throw UserError(text::unknown_name("suite", typed, suites));
}

std::vector<std::string> built_in_models(const std::string& suite) {
  static const std::string kTimm{
#include "resources/timm_suite.txt.inc"
  };
  static const std::string kTorchBench{
#include "resources/torchbench_suite.txt.inc"
  };
  static const std::string kHuggingFace{
#include "resources/huggingface_suite.txt.inc"
  };
  static const std::string kLlm{
#include "resources/llm_suite.txt.inc"
  };
  const auto names = split_on(suite == "timm"         ? kTimm
                              : suite == "torchbench" ? kTorchBench
                              : suite == "llm"        ? kLlm
                                                      : kHuggingFace,
                              "\n");
  return {names.begin(), names.end()};
}

NameFilter::NameFilter(const std::vector<std::string>& include, const std::vector<std::string>& exclude)
    : include_(compile_name_patterns(include)), exclude_(compile_name_patterns(exclude)) {}

bool NameFilter::admits(const std::string& name) const {
  const auto matches = [&](const auto& pattern) { return RE2::PartialMatch(name, *pattern); };
  return (include_.empty() || std::ranges::any_of(include_, matches)) &&
         std::ranges::none_of(exclude_, matches);
}

}  // namespace assay::plan
