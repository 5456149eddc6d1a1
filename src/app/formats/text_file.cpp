#include "app/formats/text_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

// What PowerShell's ">" and a spreadsheet's "Unicode text" write.
std::string utf8_from_utf16(const std::string& name, std::string_view bytes) {
  const std::size_t high = bytes.front() == '\xFF' ? 1 : 0;
  std::u16string units(bytes.size() / 2, u'\0');
  for (std::size_t i = 0; i < units.size(); ++i) {
    units[i] = static_cast<char16_t>(static_cast<unsigned char>(bytes[2 * i + high]) << 8 |
                                     static_cast<unsigned char>(bytes[2 * i + 1 - high]));
  }
  try {
    const std::u8string text = std::filesystem::path(units).u8string();
    return {text.begin(), text.end()};
  } catch (const std::exception&) {
    throw UserError(fmt::format("{}: damaged UTF-16 text; save it again as UTF-8", name));
  }
}

}  // namespace

std::vector<Line> TextFile::lines() const {
  std::vector<Line> result;
  int number = 0;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find('\n', begin), text.size());
    const auto line = std::string_view(text).substr(begin, end - begin);
    ++number;
    if (!trimmed(line).empty()) result.push_back({number, line});
    begin = end + 1;
  }
  return result;
}

std::string TextFile::place(int line) const { return fmt::format("{}:{}", name, line); }

void TextFile::fail(int line, std::string_view message) const {
  throw UserError(fmt::format("{}: {}", place(line), message));
}

TextFile read_text_file(const std::filesystem::path& path, std::size_t most_bytes) {
  const std::string name = path.string();
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    throw UserError(fmt::format("{} is a folder, not a file", name));
  }
  std::ifstream stream(path, std::ios::binary);
  if (!stream) {
    const bool exists = std::filesystem::exists(path, ignored);
    throw UserError(fmt::format("{}: {}", name, exists ? "cannot be read" : "no such file"));
  }
  // A pipe has no size to ask for, so the limit is checked while reading too.
  const std::size_t size =
      std::filesystem::is_regular_file(path, ignored) ? std::filesystem::file_size(path, ignored) : 0;
  std::string bytes;
  if (size <= most_bytes) bytes.reserve(size);
  std::string block(std::size_t{1} << 16, '\0');
  while (stream.read(block.data(), static_cast<std::streamsize>(block.size())).gcount() > 0) {
    const auto count = static_cast<std::size_t>(stream.gcount());
    if (std::max(size, bytes.size() + count) > most_bytes) {
      throw UserError(fmt::format("{}: larger than the limit of {} MiB", name, most_bytes >> 20));
    }
    bytes.append(block, 0, count);
  }
  return decode_text(name, std::move(bytes));
}

TextFile decode_text(std::string name, std::string bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) bytes = utf8_from_utf16(name, bytes);
  TextFile file{.name = std::move(name), .text = std::move(bytes)};
  std::string& text = file.text;
  file.had_byte_order_mark = text.starts_with(kUtf8Mark);
  if (file.had_byte_order_mark) text.erase(0, kUtf8Mark.size());

  // Further down, a stray zero byte is just what a crashing program leaves in its log.
  if (std::string_view(text).substr(0, 256).find('\0') != std::string_view::npos) {
    file.fail(1, "not a text file; save it as CSV or plain text, in UTF-8");
  }
  if (text.find('\r') == std::string::npos) return file;
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n') {
      file.had_crlf = true;
    } else {
      text[kept++] = text[i] == '\r' ? '\n' : text[i];
    }
  }
  text.resize(kept);
  return file;
}

void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  std::error_code error;
  // Through a link, it is the file behind it that changes.
  std::filesystem::path target = std::filesystem::weakly_canonical(path, error);
  if (error) target = path;
  std::filesystem::create_directories(target.parent_path(), error);
  auto draft = target;
  draft += fmt::format(".{:08x}.tmp", std::random_device()());
  std::ofstream stream(draft, std::ios::binary);
  stream << bytes;
  stream.close();
  if (const auto before = std::filesystem::status(target, error); !error) {
    std::filesystem::permissions(draft, before.permissions(), error);
  }
  if (stream) std::filesystem::rename(draft, target, error);
  if (!stream || error) {
    std::filesystem::remove(draft, error);
    throw UserError(fmt::format("{}: cannot be written", path.string()));
  }
}

}  // namespace assay
