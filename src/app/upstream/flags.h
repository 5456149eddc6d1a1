// Upstream's command line, parsed the way Python's argparse does it.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace assay::upstream {

enum class Support {
  kAccepted,   // honoured, or without effect on an accuracy run upstream too
  kIgnored,    // accepted with a note
  kUnchecked,  // the same, but it asks for a check, so no case can pass
  kRefused,
  kOwn,  // Assay's addition; never abbreviated, so that upstream's abbreviations keep their meaning
};

struct FlagSpec {
  std::string_view names;  // separated by spaces; Flags knows it by the first
  bool takes_value = false;
  Support support = Support::kAccepted;
  std::string_view remark;  // the note, the reason for refusing, or the help of Assay's own
};
std::span<const FlagSpec> flag_specs();

class Flags {
 public:
  // Throws UserError for an unknown, ambiguous or refused flag, and for a word that belongs to none.
  static Flags parse(const std::vector<std::string>& words);
  // For a command pasted into a report: reads "--training--only" as two flags and passes over the unknown.
  static Flags parse_loosely(const std::vector<std::string>& words);

  [[nodiscard]] bool has(const std::string& name) const { return given_.contains(name); }
  // The last one given.
  [[nodiscard]] std::string value(const std::string& name, const std::string& otherwise = "") const;
  [[nodiscard]] std::vector<std::string> values(const std::string& name) const;
  // Throws UserError unless it is a whole number of at least `least`.
  [[nodiscard]] int number(const std::string& name, int least, int otherwise) const;
  // Whichever of `names` was given, or empty. Throws UserError if two were.
  [[nodiscard]] std::string one_of(const std::vector<std::string>& names) const;
  // One line for each flag that was given and has no effect here.
  [[nodiscard]] std::vector<std::string> notes() const;
  // Those given that ask for a check which is not made.
  [[nodiscard]] std::vector<std::string> unchecked() const;

 private:
  // Reads the flag at `at`, and returns where the next one starts.
  std::size_t read_flag(const std::vector<std::string>& words, std::size_t at);

  std::map<std::string, std::vector<std::string>> given_;
};

}  // namespace assay::upstream
