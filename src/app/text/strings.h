// Small operations on strings, which may hold any bytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace assay {

inline constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

// Without surrounding white space, no-break spaces included.
std::string_view trimmed(std::string_view text);
// ASCII letters only.
std::string lowercase(std::string_view text);
// The trimmed pieces between any of `separators`; empty ones are dropped.
std::vector<std::string_view> split_on(std::string_view text, std::string_view separators);
// The last one that is not blank, trimmed.
std::string_view last_line(std::string_view text);
// With every `old`, which must not be empty, replaced.
std::string replaced(std::string_view text, std::string_view old, std::string_view replacement);

// Valid UTF-8 with no control characters but line ends and tabs: fit for a terminal, and for XML.
std::string printable(std::string_view text);
// The same on one line.
std::string printable_line(std::string_view text);
// The start of a text, without control characters: safe to show in a one-line message.
std::string excerpt(std::string_view text);

}  // namespace assay
