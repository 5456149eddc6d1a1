#include "app/report/escape.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "app/formats/table.h"
#include "app/text/strings.h"

namespace assay {

std::string markdown_text(std::string_view text) {
  const std::string line = printable_line(text);
  const auto is_word_at = [&](std::size_t i) {
    return i < line.size() && std::isalnum(static_cast<unsigned char>(line[i])) != 0;
  };
  std::string escaped;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (c == '<' || c == '>' || c == '&') {
      escaped += c == '&' ? "&amp;" : fmt::format("&{}t;", c == '<' ? 'l' : 'g');
      continue;
    }
    // An underscore inside a word is never emphasis, and model names read better without backslashes.
    const bool inside_word = c == '_' && i > 0 && is_word_at(i - 1) && is_word_at(i + 1);
    if (!inside_word && std::string_view("\\`*_[]|~#$").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string markdown_block(std::string_view text, std::string_view language) {
  const std::string body = printable(text);
  std::size_t longest = 2;
  std::size_t backticks = 0;
  for (const char c : body) {
    backticks = c == '`' ? backticks + 1 : 0;
    longest = std::max(longest, backticks);
  }
  return fmt::format("{0}{1}\n{2}{3}{0}\n", std::string(longest + 1, '`'), language, body,
                     body.ends_with('\n') ? "" : "\n");
}

std::string csv_cell(std::string_view text) {
  const std::string line = printable_line(text);
  const bool is_formula = trimmed(line).find_first_of("=+-@") == 0;
  return quoted_cell(is_formula ? "'" + line : line);
}

}  // namespace assay
