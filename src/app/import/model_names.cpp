#include "app/import/model_names.h"

#include <re2/re2.h>

#include "app/text/strings.h"

namespace assay::import {

ModelNames::ModelNames(const std::map<std::string, std::vector<std::string>>& by_suite) {
  for (const auto& [suite, names] : by_suite) {
    for (const std::string& name : names) suites_.emplace(lowercase(name), suite);
  }
}

void ModelNames::add(std::string_view name) { suites_.try_emplace(lowercase(name)); }

bool ModelNames::knows(std::string_view word) const { return suites_.contains(lowercase(word)); }

std::string ModelNames::suite_of(std::string_view name) const {
  const auto found = suites_.find(lowercase(name));
  return found == suites_.end() ? "" : found->second;
}

bool is_spelled_like_model(std::string_view word) {
  static const RE2 kName(R"([A-Za-z][\w.-]{1,100}(?:/[A-Za-z][\w.-]{1,100})?)");
  static const RE2 kUnlikeAWord(R"([\d_]|[a-z][A-Z])");
  static const RE2 kSomethingElse(
      R"([0-9a-f]{7,40}|[A-Z\d_]+|.*\.(?:py|sh|csv|log|txt))");  // a commit, a variable, a file
  return RE2::FullMatch(word, kName) && RE2::PartialMatch(word, kUnlikeAWord) &&
         !RE2::FullMatch(word, kSomethingElse);
}

}  // namespace assay::import
