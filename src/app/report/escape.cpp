#include "app/report/escape.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "app/formats/table.h"
#include "app/formats/text_file.h"

namespace assay {

std::string printable(std::string_view text) {
  const auto is_plain = [](char c) { return (c >= ' ' && c <= '~') || c == '\n' || c == '\t'; };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  using nlohmann::json;
  auto clean =
      json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
  static const RE2 kControls(R"(\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x{9f}\x{fffe}\x{ffff}])");
  RE2::GlobalReplace(&clean, kControls, "");
  return clean;
}

std::string printable_line(std::string_view text) {
  std::string line = printable(text);
  std::ranges::replace_if(
      line, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return line;
}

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
