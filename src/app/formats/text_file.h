// Text files as people save them. Tables inside them are in table.h.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

inline constexpr std::size_t kMaxTextFileBytes = std::size_t{256} << 20;
// For lists of models and the suites' YAML files.
inline constexpr std::size_t kMaxSettingsFileBytes = std::size_t{4} << 20;

struct Line {
  int number = 0;  // from 1
  std::string_view text;
};

struct TextFile {
  std::string name;  // for messages
  std::string text;  // no byte order mark; every line end is \n

  // How it was saved, for writing it back.
  bool had_byte_order_mark = false;
  bool had_crlf = false;

  // The lines that are not blank, as views into `text`.
  [[nodiscard]] std::vector<Line> lines() const;
  // "NAME:LINE"
  [[nodiscard]] std::string place(int line) const;
  // Throws a UserError that reads "NAME:LINE: message".
  [[noreturn]] void fail(int line, std::string_view message) const;
};

// UTF-8, or UTF-16 with its byte order mark. Throws UserError for a missing, binary or oversized file.
TextFile read_text_file(const std::filesystem::path& path, std::size_t most_bytes = kMaxTextFileBytes);
TextFile decode_text(std::string name, std::string bytes);

// Replaces the file in one step, so that a reader or a crash never sees half of it. Creates its folder.
void replace_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace assay
