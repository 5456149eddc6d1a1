// The models of each suite, and choosing among them by pattern.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace re2 {
class RE2;
}

namespace assay::plan {

// Assay's name for a suite as typed. Throws UserError.
std::string checked_suite(const std::string& typed);

// For upstream's suites, the names that Intel's nightly runs use.
std::vector<std::string> built_in_models(const std::string& suite);

// -k and -x: regular expressions that match anywhere in a name, in any letter case.
class NameFilter {
 public:
  // Throws UserError for a bad pattern.
  NameFilter(const std::vector<std::string>& include, const std::vector<std::string>& exclude);

  [[nodiscard]] bool admits(const std::string& name) const;

 private:
  std::vector<std::shared_ptr<const re2::RE2>> include_;
  std::vector<std::shared_ptr<const re2::RE2>> exclude_;
};

}  // namespace assay::plan
