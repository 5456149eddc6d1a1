// What a team expects of its cases: expected-accuracy files, known-issue tables and known causes.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "app/formats/text_file.h"
#include "core/results/case.h"

namespace assay {

// An expected status that any failure with a verdict meets.
inline constexpr const char* kAnyFailure = "fail";

struct Expectation {
  CaseKey key;         // an empty field matches anything
  std::string status;  // empty for a cause
  std::string cause;   // such as "eager aten.native_batch_norm"
  std::string issue;   // a link, if one was given
  // A known issue or cause excuses a failure. Unlike a row of a baseline, it does not ask for the case to be
  // run.
  bool known_issue = false;
  std::string place;  // FILE:LINE
};

using Expectations = std::vector<Expectation>;

// A file, or a folder of them. A folder with baselines for several backends gives those of `backend`.
Expectations read_expectations(const std::filesystem::path& path, const std::string& backend = "inductor");
Expectations parse_expectations(const TextFile& file);

// The cases that a row is about, as Expectation::key.
CaseKey expected_key(const CaseKey& in_row, const CaseKey& in_file_name);

// The files that read_expectations reads.
std::vector<std::filesystem::path> expectation_files(const std::filesystem::path& path,
                                                     const std::string& backend);

}  // namespace assay
