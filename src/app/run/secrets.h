// Keeps tokens and passwords out of run folders.
#pragma once

#include <array>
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

  // Finds each line of a secret, and the whole of it, in any of its text::escaped_forms.
  [[nodiscard]] std::string redact(std::string text) const { return take_redacted(text, false); }
  // The same for a stream. If `more_follows`, an end that could be the start of a secret stays in `text`.
  std::string take_redacted(std::string& text, bool more_follows) const;

 private:
  void add(const std::string& name, const std::string& secret);

  // By a secret's first byte, the labels by secret. Each comes before its own prefixes.
  std::array<std::map<std::string, std::string, std::greater<>>, 256> labels_;
};

}  // namespace assay::run
