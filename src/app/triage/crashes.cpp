#include "app/triage/crashes.h"

#include <re2/re2.h>

#include <array>

#include "app/text/strings.h"

namespace assay {
namespace {

constexpr std::size_t kLongestGist = 160;
constexpr std::size_t kLongestErrorRead = 1000;

std::string opening_of(std::string_view error) {
  std::string opening;
  for (const std::string_view line : split_on(error.substr(0, kLongestErrorRead), "\r\n")) {
    opening.append(opening.empty() ? "" : " ").append(line);
    if (!line.ends_with(':')) break;  // as in "backend='inductor' raised:"
  }
  return opening;
}

struct ErrorRewrite {
  RE2 pattern;
  const char* replacement;
};

}  // namespace

std::string error_gist(const std::string& error) {
  std::string gist = opening_of(error);
  if (gist.size() <= kLongestGist) return gist;
  const std::size_t space = gist.rfind(' ', kLongestGist);
  return gist.substr(0, space == std::string::npos || space < kLongestGist / 2 ? kLongestGist : space) +
         " ...";
}

std::string normalised_error(const CaseResult& result) {
  static const std::array<ErrorRewrite, 7> kRewrites{{
      {RE2(R"((^|[\s'"(=\[])(?:[A-Za-z]:|~|\.\.?|https?:)?[/\\][^\s'"),\]]+)"), R"(\1PATH)"},
      {RE2(R"(\b(?:triton|cpp)_\w*fused\w*)"), "KERNEL"},
      {RE2(R"(\b0x[0-9a-fA-F]+\b|\b[0-9a-z]{24,}\b)"), "N"},
      {RE2(R"(\b(?:torch\.)?(?:b?float(?:16|32|64)|BFloat16|Half|Float|Double)\b)"), "DTYPE"},
      {RE2(R"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)"), "N"},
      {RE2(R"(-?N(?:(?:, ?| ?x ?)-?N)*)"), "N"},
      {RE2(R"(N ?(?:[KMGT]i?B|bytes)\b)"), "N"},
  }};
  std::string text = opening_of(result.error);
  // A name as short as "a" would match ordinary words, and a program's number would match a size.
  const std::string& model = result.key.model;
  if (model.size() > 2 && result.key.suite != kFuzzSuite) text = replaced(text, model, "*");
  for (const ErrorRewrite& rewrite : kRewrites)
    RE2::GlobalReplace(&text, rewrite.pattern, rewrite.replacement);
  return text.substr(0, kLongestGist);
}

}  // namespace assay
