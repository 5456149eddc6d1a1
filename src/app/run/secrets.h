// Keeps tokens and passwords out of run folders.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "app/platform/command.h"

namespace assay::run {

// Whether a variable can affect numerics and is safe to record as it is.
bool is_allow_listed(const std::string& name, const std::string& value);

// The value if it is allow-listed, else a hash of it.
std::string recorded_value(const std::string& name, const std::string& value);
// Whether recorded_value replaced the value by a hash.
bool is_withheld(std::string_view recorded);

// Whether a word gives a password in a URL, or a value to a variable that is named like a secret.
bool holds_a_secret(const std::string& word);

// A command line with the value of each --env as recorded_value gives it.
std::vector<std::string> recorded_arguments(std::vector<std::string> arguments);

// Replaces secrets in what workers write by the names of their variables.
class Redactor {
 public:
  // Secret are the values of `given` (--env) that are not allow-listed, and those of `inherited` whose names
  // say so or that are passwords in URLs. Very short values are left: they would match by chance.
  Redactor(const platform::Variables& given, const platform::Variables& inherited);

  [[nodiscard]] std::string redact(std::string text) const;
  // How many bytes at the end of `text` could be the start of a secret.
  [[nodiscard]] std::size_t undecided_suffix(std::string_view text) const;

 private:
  void add(const std::string& name, const std::string& secret);

  std::map<std::string, std::string, std::greater<>> labels_;  // by secret, each before its own prefixes
};

}  // namespace assay::run
