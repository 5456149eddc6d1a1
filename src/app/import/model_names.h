// Tells the names of models from other words.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace assay::import {

class ModelNames {
 public:
  ModelNames() = default;
  explicit ModelNames(const std::map<std::string, std::vector<std::string>>& by_suite);

  // A name that a text has used for a model.
  void add(std::string_view name);
  [[nodiscard]] bool knows(std::string_view word) const;
  // The suite that lists it, or empty.
  [[nodiscard]] std::string suite_of(std::string_view name) const;

 private:
  std::unordered_map<std::string, std::string> suites_;  // by the name in lower case
};

// Spelled like a model's name and unlike a word: with a digit, an underscore or a capital inside. So is a
// machine's name, so this alone never makes a word a model.
bool is_spelled_like_model(std::string_view word);

}  // namespace assay::import
