// The log of one case.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "app/run/secrets.h"
#include "core/results/case.h"

namespace assay::run {

// A name for the case's log and evidence folder that is its own, and legal on every file system.
std::string file_name_of(const CaseKey& key);
// Relative to the run folder.
std::string log_path_of(const CaseKey& key);
std::string evidence_path_of(const CaseKey& key);

// Keeps the start and the end of a text of any length, without secrets. The start is on disk as it arrives.
// Throws UserError when the file cannot be written.
class CaseLog {
 public:
  static constexpr std::size_t kKeptAtEachEnd = std::size_t{512} << 10;

  CaseLog(std::filesystem::path file, const Redactor& redactor, bool append = false);

  void add(std::string_view text);
  void close();

 private:
  void keep(std::string_view text);
  void write(std::string_view text);

  std::filesystem::path path_;
  std::ofstream file_;
  const Redactor& redactor_;
  std::string undecided_;  // may be the start of a secret
  std::size_t head_size_ = 0;
  std::string tail_;
  std::size_t dropped_ = 0;
};

}  // namespace assay::run
