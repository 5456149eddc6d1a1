// From the words after `assay upstream` to what is to be run, and where its files go.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "app/run/open_run.h"
#include "app/upstream/protocol.h"

namespace assay::upstream {

struct Request {
  Protocol protocol;
  std::vector<std::string> suite_models;
  std::vector<std::string> devices;  // empty: cuda if there is one, else cpu
  run::RunOptions options;
  std::filesystem::path csv;  // empty with --disable-output
  bool shares_csv = false;    // other shards write it too
  // Intel's layout keeps a copy of the output: this run's, then every run's.
  std::filesystem::path card_log;
  std::filesystem::path all_log;
  std::vector<std::string> notes;
};

// Throws UserError.
Request parse_request(const std::vector<std::string>& words);

std::string usage();

}  // namespace assay::upstream
