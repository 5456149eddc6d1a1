#include "app/formats/table.h"

#include <algorithm>

#include "app/text/strings.h"

namespace assay {
namespace {

// The index of the quote that closes the one at `open`, or npos.
std::size_t closing_quote(std::string_view line, std::size_t open) {
  std::size_t at = line.find('"', open + 1);
  while (at != std::string_view::npos && line.substr(at).starts_with("\"\"")) at = line.find('"', at + 2);
  return at;
}

Cell cell_between(std::string_view line, std::size_t begin, std::size_t end) {
  std::string_view text = trimmed(line.substr(begin, end - begin));
  const bool quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  if (quoted) text = trimmed(text.substr(1, text.size() - 2));
  Cell cell;
  cell.begin = static_cast<std::size_t>(text.data() - line.data());
  cell.end = cell.begin + text.size();
  cell.text = replaced(text, kNoBreakSpace, " ");
  if (quoted) cell.text = replaced(cell.text, "\"\"", "\"");
  return cell;
}

}  // namespace

std::vector<Cell> split_row(std::string_view line, char separator) {
  const bool by_space = separator == ' ';
  const std::string_view separators = by_space ? " \t" : std::string_view(&separator, 1);
  std::size_t begin = 0;
  std::size_t stop = line.size();
  if (separator == '|') {
    // Markdown's outer bars are optional.
    const std::string_view inner = trimmed(line);
    begin = static_cast<std::size_t>(inner.data() - line.data());
    stop = begin + inner.size();
    if (inner.starts_with('|')) ++begin;
    if (inner.size() > 1 && inner.ends_with('|')) --stop;
    line = line.substr(0, stop);
  }
  std::vector<Cell> cells;
  while (begin <= stop) {
    std::size_t from = std::min(line.find_first_not_of(' ', begin), stop);
    if (by_space) begin = from;
    if (from < stop && line[from] == '"') {
      if (const std::size_t close = closing_quote(line, from); close != std::string_view::npos) from = close;
    }
    const std::size_t end = std::min(line.find_first_of(separators, from), stop);
    if (Cell cell = cell_between(line, begin, end); !by_space || !cell.text.empty()) {
      cells.push_back(std::move(cell));
    }
    begin = end + 1;
  }
  return cells;
}

bool is_empty_row(std::string_view line) {
  const std::string_view text = trimmed(line);
  if (text.starts_with("```") && text.find(' ') == std::string_view::npos) return true;
  return line.find_first_not_of(",;|\t \"-:=+") == std::string_view::npos;
}

bool is_comment_row(std::string_view line) {
  line = trimmed(line);
  // A spreadsheet may quote a comment when it saves the file.
  return line.starts_with('#') || line.starts_with("\"#");
}

std::string quoted_cell(std::string_view text, char separator) {
  if (text.find_first_of(std::string{separator, '"', '\n', '\r'}) == std::string_view::npos) {
    return std::string(text);
  }
  std::string cell = "\"";
  for (const char c : text) {
    if (c == '"') cell += c;
    cell += c == '\n' || c == '\r' ? ' ' : c;
  }
  return cell + '"';
}

}  // namespace assay
