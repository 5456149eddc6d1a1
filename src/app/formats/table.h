// One row of a table, whether CSV, a spreadsheet's export, Markdown or columns aligned with spaces.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

// A space stands for any run of white space.
inline constexpr std::array kCellSeparators{',', '\t', ';', '|', ' '};

struct Cell {
  std::string text;  // trimmed, unquoted and with ordinary spaces
  // Where the text lies in its line, so that it can be replaced without touching its neighbours.
  std::size_t begin = 0;
  std::size_t end = 0;
};

std::vector<Cell> split_row(std::string_view line, char separator);

// Nothing but separators and rules, like a spreadsheet's ",,," or Markdown's "|---|:-:|" and "```".
bool is_empty_row(std::string_view line);
bool is_comment_row(std::string_view line);

// A cell that split_row reads back as `text`.
std::string quoted_cell(std::string_view text, char separator = ',');

}  // namespace assay
