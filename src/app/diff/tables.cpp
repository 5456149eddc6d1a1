#include "app/diff/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <ostream>

#include "app/report/escape.h"
#include "app/text/strings.h"

namespace assay {
namespace {

void write_markdown_table(std::ostream& out, const TitledTable& table) {
  const auto write_row = [&](const std::vector<std::string>& cells) {
    for (const std::string& cell : cells) out << "| " << markdown_text(cell) << ' ';
    out << "|\n";
  };
  out << fmt::format("\n### {} ({})\n\n", table.title, table.rows.size());
  write_row(table.header);
  for (std::size_t i = 0; i < table.header.size(); ++i) out << "|---";
  out << "|\n";
  std::ranges::for_each(table.rows, write_row);
}

void write_text_table(std::ostream& out, const TitledTable& table) {
  constexpr std::size_t kWidestAlignedCell = 72;
  std::vector<std::size_t> widths(table.header.size());
  for (const auto& row : table.rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::clamp(row[i].size(), widths[i], kWidestAlignedCell);
  }
  out << fmt::format("\n{} ({})\n", table.title, table.rows.size());
  for (const auto& row : table.rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += fmt::format("  {:{}}", printable_line(row[i]), widths[i]);
    out << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  }
}

}  // namespace

void write_tables(std::ostream& out, const std::string& headline, const std::vector<TitledTable>& tables,
                  bool markdown) {
  out << (markdown ? "## " + markdown_text(headline) : printable_line(headline)) << '\n';
  for (const TitledTable& table : tables) {
    if (!table.rows.empty()) (markdown ? write_markdown_table : write_text_table)(out, table);
  }
}

}  // namespace assay
