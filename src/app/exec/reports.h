// What the processes of one command have found so far. The other end is python/assay/audit/live/reports.py.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "app/run/secrets.h"
#include "core/results/case_result.h"

namespace assay::exec {

// Each process has a folder of its own, with this in it as report.json, its log, and its evidence.
struct ProcessReport {
  CaseResult result;  // its key has the device that it used, and whether it trained
  std::map<std::string, std::string> environment;
  std::string python;
  std::filesystem::file_time_type written;
};

// By the name of the process's folder. Names sort by when the process began.
using ProcessReports = std::map<std::string, ProcessReport>;

// Reads those that are new or have changed, and says whether there were any.
bool refresh(ProcessReports& reports, const std::filesystem::path& folder, const run::Redactor& redactor);

// The one case of a command. `result` has its key and, if it failed, its status. A fault is one finding on
// each rank, and its evidence is named from the folder that holds those of the processes.
CaseResult merged(const ProcessReports& reports, const std::vector<std::string>& checks, CaseResult result);

}  // namespace assay::exec
