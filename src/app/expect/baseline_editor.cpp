#include "app/expect/baseline_editor.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/expect/gate.h"
#include "app/formats/scenario.h"
#include "app/text/strings.h"

namespace assay {

BaselineEditor::BaselineEditor(TextFile file)
    : file_(std::move(file)), scenario_(scenario_of_file(file_.name)) {
  using enum ResultTable::Role;
  bool in_table = false;
  for (const Line& line : file_.lines()) {
    const auto index = static_cast<std::size_t>(line.number - 1);
    lines_.resize(index);
    lines_.emplace_back(line.text);
    if (is_comment_row(line.text)) continue;
    if (auto next = ResultTable::with_header(line.text)) {
      in_table = !table_ && !next->has(kIssue) && !next->has(kCause);
      if (!in_table) continue;
      table_ = std::move(next);
      header_ = last_row_ = index;
    } else if (in_table && is_empty_row(line.text)) {
      if (index == header_ + 1) last_row_ = index;  // Markdown's rule
    } else if (in_table) {
      const TableRow row = table_->read(line.text);
      for (const TableEntry& entry : row.entries) index_row(index, entry.key);
      if (row.problem.empty()) last_row_ = index;
    }
  }
  own_lines_ = std::max(lines_.size(), static_cast<std::size_t>(std::ranges::count(file_.text, '\n')));
  lines_.resize(own_lines_);
}

bool BaselineEditor::change(const CaseKey& key, const std::string& status) {
  const auto column = status_column(key);
  if (!column) return false;
  for (const auto& [row, covered] : rows_[lowercase(key.model)]) {
    if (!covers_scenario(covered, key)) continue;
    const Cell cell = split_row(lines_[row], table_->separator()).at(*column);
    lines_[row].replace(cell.begin, cell.end - cell.begin, quoted_cell(status, table_->separator()));
    return changed_ = true;
  }
  return false;
}

bool BaselineEditor::append(const CaseKey& key, const std::string& status) {
  using enum ResultTable::Role;
  const auto column = status_column(key);
  if (!column || !covers_scenario(expected_key({}, scenario_), key)) return false;
  const std::map<ResultTable::Role, std::string> values{{kModel, key.model},
                                                        {kSuite, key.suite},
                                                        {kDtype, key.dtype},
                                                        {kMode, key.mode},
                                                        {kDevice, key.device}};
  const char separator = table_->separator();
  std::vector<std::string> cells;
  for (const ResultTable::Column& each : table_->columns()) {
    const auto value = values.find(each.role);
    const char* blank = separator == ' ' ? "-" : "";
    cells.push_back(value == values.end() ? blank : quoted_cell(value->second, separator));
  }
  cells[*column] = quoted_cell(status, separator);
  const std::string row =
      fmt::format("{}", fmt::join(cells, separator == '|' ? " | " : std::string(1, separator)));
  lines_.push_back(lines_[header_].starts_with('|') ? "| " + row + " |" : row);
  index_row(lines_.size() - 1, key);
  return changed_ = true;
}

std::string BaselineEditor::bytes() const {
  const std::string_view line_end = file_.had_crlf ? "\r\n" : "\n";
  // PyTorch spaces its rows out, so that changes to neighbours merge cleanly.
  std::string gap;
  for (std::size_t row = last_row_; row > header_ && lines_[row - 1].empty(); --row) gap += line_end;
  std::string text = file_.had_byte_order_mark ? "\xEF\xBB\xBF" : "";
  for (std::size_t i = 0; i < own_lines_; ++i) {
    text.append(lines_[i]).append(line_end);
    if (i != last_row_) continue;
    for (std::size_t row = own_lines_; row < lines_.size(); ++row)
      text.append(gap).append(lines_[row]).append(line_end);
  }
  return text;
}

void BaselineEditor::index_row(std::size_t row, const CaseKey& key) {
  using enum ResultTable::Role;
  // Only the fields with a column of their own choose the row; in a grid, the others choose the cell.
  const auto in_column = [&](ResultTable::Role role, const std::string& value) {
    return table_->has(role) ? value : "";
  };
  const CaseKey in_row{in_column(kSuite, key.suite), key.model, in_column(kDtype, key.dtype),
                       in_column(kMode, key.mode), in_column(kDevice, key.device)};
  rows_[lowercase(key.model)].emplace_back(row, expected_key(in_row, scenario_));
}

std::optional<std::size_t> BaselineEditor::status_column(const CaseKey& key) const {
  using enum ResultTable::Role;
  for (std::size_t i = 0; table_ && i < table_->columns().size(); ++i) {
    const ResultTable::Column& column = table_->columns()[i];
    const bool is_status = column.role == kStatus || column.role == kGridStatus;
    if (is_status && covers_scenario(expected_key(column.scenario, {}), key)) return i;
  }
  return std::nullopt;
}

}  // namespace assay
