// The commands that a report tells its reader to type next, ready to paste.
#pragma once

#include <string>

#include "app/triage/triaged_run.h"

namespace assay {

// Both run with the settings that the run had.
// With a finding of the ops suite, only its sample.
std::string rerun_command(const Store& store, const CaseKey& key, const Finding* finding = nullptr);
std::string rerun_failures_command(const Store& store, const std::string& device);
std::string resume_command(const Store& store);
std::string explain_command(const Store& store, const std::string& cause_or_model);
// Empty for a cause with no findings to reproduce.
std::string repro_command(const Store& store, const Cause& cause);

// For a failing generated program, the commands that run it with PyTorch alone, reduced if it was. Else
// empty.
std::string plain_program_commands(const Store& store, const CaseResult& result);

}  // namespace assay
