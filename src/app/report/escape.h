// Names, errors and logs come from other people's programs. These keep them text, wherever they are written.
#pragma once

#include <string>
#include <string_view>

namespace assay {

// For a paragraph, a heading or a table cell.
std::string markdown_text(std::string_view text);
// A fenced block that nothing in `text` can close.
std::string markdown_block(std::string_view text, std::string_view language = "text");

// Quoted where needed, and never taken for a formula by a spreadsheet.
std::string csv_cell(std::string_view text);

}  // namespace assay
