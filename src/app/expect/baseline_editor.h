// One expected-accuracy file, edited cell by cell so that all else in it stays as it is.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "app/formats/result_table.h"
#include "app/formats/text_file.h"

namespace assay {

class BaselineEditor {
 public:
  explicit BaselineEditor(TextFile file);

  // Changes the case's cell, if the file has a row for it.
  bool change(const CaseKey& key, const std::string& status);
  // Adds a row for the case, if the file is about its scenario.
  bool append(const CaseKey& key, const std::string& status);

  [[nodiscard]] const std::string& name() const { return file_.name; }
  [[nodiscard]] bool changed() const { return changed_; }
  // The file's new contents, with the line ends it had.
  [[nodiscard]] std::string bytes() const;

 private:
  void index_row(std::size_t row, const CaseKey& key);
  [[nodiscard]] std::optional<std::size_t> status_column(const CaseKey& key) const;

  TextFile file_;
  CaseKey scenario_;
  std::vector<std::string> lines_;  // the file's own, then the new rows
  std::size_t own_lines_ = 0;
  std::optional<ResultTable> table_;  // the first that is not of known issues
  std::size_t header_ = 0;
  std::size_t last_row_ = 0;
  std::map<std::string, std::vector<std::pair<std::size_t, CaseKey>>> rows_;  // by model: line, cases covered
  bool changed_ = false;
};

}  // namespace assay
