#include "app/text/escaped_forms.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <cctype>
#include <string_view>

#include "app/text/strings.h"

namespace assay::text {
namespace {

enum class Notation { kJson, kAsciiJson, kRepr, kAsciiRepr, kBytesRepr };

struct Character {
  std::string_view bytes;
  unsigned code = 0;
};

// Python reads a byte that is not UTF-8 as a lone surrogate.
Character first_character(std::string_view text, Notation notation) {
  static const RE2 kSequence(
      R"(([\xC2-\xDF][\x80-\xBF]|[\xE0-\xEF][\x80-\xBF]{2}|[\xF0-\xF4][\x80-\xBF]{3}))", RE2::Latin1);
  const unsigned lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80 || notation == Notation::kBytesRepr) return {text.substr(0, 1), lead};
  re2::StringPiece rest(text.data(), text.size());
  if (!RE2::Consume(&rest, kSequence)) return {text.substr(0, 1), 0xDC00 + lead};
  Character character{text.substr(0, text.size() - rest.size())};
  character.code = lead & (0x7FU >> character.bytes.size());
  for (const char byte : character.bytes.substr(1)) character.code = character.code << 6 | (byte & 0x3FU);
  return character;
}

std::string escaped_character(const Character& character, Notation notation) {
  static const RE2 kPrintable(R"([^\pC\pZ]| )");
  const bool is_json = notation == Notation::kJson || notation == Notation::kAsciiJson;
  const unsigned code = character.code;
  const std::string_view with_a_letter = is_json ? "\\\n\r\t\b\f" : "\\\n\r\t";
  if (const auto at = with_a_letter.find(character.bytes); at != std::string_view::npos)
    return {'\\', "\\nrtbf"[at]};
  const bool stays = (code >= ' ' && code <= '~') || (notation == Notation::kJson && code > '~') ||
                     (notation == Notation::kRepr && RE2::FullMatch(character.bytes, kPrintable));
  if (stays) return std::string(character.bytes);
  if (code <= 0xFF && !is_json) return fmt::format("\\x{:02x}", code);
  if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
  if (!is_json) return fmt::format("\\U{:08x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

void add_escaped_once(const std::string& text, std::set<std::string>& forms) {
  using enum Notation;
  for (const Notation notation : {kJson, kAsciiJson, kRepr, kAsciiRepr, kBytesRepr}) {
    std::string form;
    for (std::string_view rest = text; !rest.empty();) {
      const Character character = first_character(rest, notation);
      form += escaped_character(character, notation);
      rest.remove_prefix(character.bytes.size());
    }
    // Which quote is escaped depends on the rest of the string that holds the text.
    forms.insert({form, replaced(form, "\"", "\\\""), replaced(form, "'", "\\'")});
  }
}

std::string percent_encoded(const std::string& text, std::string_view kept) {
  std::string form;
  for (const unsigned char byte : text) {
    const bool stays =
        std::isalnum(byte) != 0 || kept.find(static_cast<char>(byte)) != std::string_view::npos;
    form += stays ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return form;
}

}  // namespace

std::set<std::string> escaped_forms(const std::string& text) {
  std::set<std::string> once{text, replaced(text, "'", R"('"'"')"), replaced(text, "'", R"('\'')"),
                             percent_encoded(text, "-._~"), percent_encoded(text, "-._~/")};
  add_escaped_once(text, once);
  std::set<std::string> twice = once;
  for (const std::string& form : once) add_escaped_once(form, twice);
  return twice;
}

}  // namespace assay::text
