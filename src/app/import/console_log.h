// The lines that upstream prints while it runs.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/results/case.h"

namespace assay::import {

// A line without colours, a CI time stamp and typographic quotes.
std::string plain_text(std::string_view line);

// Pasting often joins lines. This cuts before each summary heading, summary category and model's header.
std::vector<std::string_view> rejoined_lines(std::string_view line);

struct LogLine {
  std::optional<CaseKey> header;  // "xpu eval NAME" starts a model's output
  std::string detail;             // the RMSE line, or the name of the tensor that failed
  std::string status;
  bool status_stands_alone = false;
  bool crashed = false;
  bool is_noise = false;  // a warning, a traceback, a progress bar
};
LogLine read_log_line(std::string_view line);

// A line of PyTorch's check_accuracy.py that gives a model's actual status, or the old "NAME failed to load".
std::optional<std::pair<std::string, std::string>> read_verdict_line(std::string_view line);

}  // namespace assay::import
