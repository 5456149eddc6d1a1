// Upstream's result CSV. Shards may share one: every change takes a lock, and replaces the file in one step.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/results/case_result.h"

namespace assay::upstream {

// Column and value, in upstream's order.
using CsvRow = std::vector<std::pair<std::string, std::string>>;

// `result` has the name and status to show.
CsvRow csv_row(const CaseResult& result, const std::optional<std::string>& tag);

// Columns that the file lacks are added to it, with 0 in its older rows.
void append_row(const std::filesystem::path& file, const CsvRow& row);
// Removes what an earlier run wrote about these cases. With none, it only checks that rows can be added.
void remove_rows(const std::filesystem::path& file, const std::vector<CaseKey>& cases);

// The lines that end a suite's output, one a column.
std::string column_summary(const std::vector<CsvRow>& rows);

}  // namespace assay::upstream
