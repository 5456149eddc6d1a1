// Tables of statuses: result CSVs, expected-accuracy files, known issues, and tables pasted into reports.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/formats/table.h"
#include "core/results/case.h"

namespace assay {

// What a cell that says "all" or "*" is read as.
inline constexpr const char* kEvery = "*";

struct TableEntry {
  CaseKey key;         // empty where the table does not say
  std::string status;  // in its usual spelling if it is a known one; empty if the table has none
  std::string cause;
  std::string issue;
  std::string origin;  // its kOrigin cells, and the name of the file that the row came from
  int batch_size = 0;
  std::size_t column = 0;  // of the status
};

struct TableRow {
  std::vector<TableEntry> entries;  // several for a row of a grid, or for a cell that holds a list
  std::string problem;              // why this is not a row of the table; then there are no entries
  bool is_short = false;            // it has fewer cells than the header
};

class ResultTable {
 public:
  enum class Role {
    kOther,
    kModel,
    kStatus,
    kFormerStatus,  // a baseline, beside the status
    kGridStatus,    // the header names a dtype or mode, and the cell is the status in it
    kSuite,
    kDtype,
    kMode,
    kDevice,
    kScenario,  // several of the above in one cell, or the name of the file that the row came from
    kOrigin,    // a backend, machine or tag, which is no part of a case's key
    kBatchSize,
    kIssue,
    kCause,
  };
  struct Column {
    Role role = Role::kOther;
    CaseKey scenario;  // for kGridStatus
  };

  // Which of "Expected" and "Actual" is the status, where a table has both.
  enum class Purpose { kExpectations, kResults };

  // The table that this line is the header of, if it is one.
  static std::optional<ResultTable> with_header(std::string_view line,
                                                Purpose purpose = Purpose::kExpectations);

  [[nodiscard]] TableRow read(std::string_view line) const;
  [[nodiscard]] TableRow read(const std::vector<Cell>& cells) const;

  [[nodiscard]] char separator() const { return separator_; }
  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
  [[nodiscard]] bool has(Role role) const;

 private:
  char separator_ = ',';
  Purpose purpose_ = Purpose::kExpectations;
  std::vector<Column> columns_;
};

}  // namespace assay
