#include "app/formats/model_list.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <optional>
#include <set>

#include "app/formats/table.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay {
namespace {

// A model may be a file's path.
constexpr std::size_t kLongestListedLine = 4096;

std::optional<ListedModel> listed_model(const Line& line) {
  // A spreadsheet may quote the cells, add empty ones, group thousands and write 128 as 128.0.
  static const RE2 kRow(R"re([\s,;|]*"?\s*([\w\pL./\\][\w\pL\pM./\\:+@=~-]*)\s*"?)re"
                        R"re((?:[\s,;|\xA0]+"?\s*(-?\d{1,9}|\d{1,3}[,.' \xA0]\d{3})(?:[.,]0{1,2})?\s*"?)?)re"
                        R"re([\s,;|"]*(?:#.*)?)re");
  ListedModel model{.line = line.number};
  std::string size;
  if (!RE2::FullMatch(trimmed(line.text), kRow, &model.name, &size)) return std::nullopt;
  if (model.name.find_first_not_of("0123456789.") == std::string::npos) return std::nullopt;
  if (size.starts_with('-')) return model;  // upstream's mark for a size it could not find
  for (const char c : size) {
    if (c >= '0' && c <= '9') model.batch_size = model.batch_size * 10 + (c - '0');
  }
  return model;
}

bool is_list_header(std::string_view line) {
  static const RE2 kHeader(R"((?i)^[\s,;|"]*(name|models?|model[ _]name)\b\s*("|[,;|\t]|batch|size|$))");
  return RE2::PartialMatch(line, kHeader);
}

}  // namespace

std::vector<ListedModel> read_model_list(const TextFile& file) {
  static const RE2 kTwoWords(R"(\pL[\s:]+\pL|^sep=)");
  static const RE2 kEndsWithSize(R"([,;\t]"?\d+"?$)");
  std::vector<ListedModel> models;
  std::set<std::string> seen;
  for (const Line& line : file.lines()) {
    if (is_empty_row(line.text) || is_comment_row(line.text)) continue;
    if (line.text.size() > kLongestListedLine) {
      file.fail(line.number,
                fmt::format("longer than the limit of {} characters for a line", kLongestListedLine));
    }
    if (models.empty() && is_list_header(line.text)) continue;
    if (const auto model = listed_model(line); model && !line.text.starts_with("sep=")) {
      if (seen.insert(model->name).second) models.push_back(*model);
      continue;
    }
    // "resnet50 large" is a bad row and not a title, so a title must not start like a model's name.
    const auto first_word = split_on(line.text, " \t,;|");
    const bool is_title = models.empty() && RE2::PartialMatch(line.text, kTwoWords) &&
                          !RE2::PartialMatch(line.text, kEndsWithSize) &&
                          first_word.front().find_first_of("_0123456789") == std::string_view::npos;
    if (!is_title) {
      file.fail(line.number, fmt::format("expected a model's name and an optional batch size, found '{}'",
                                         excerpt(line.text)));
    }
  }
  if (models.empty()) throw UserError(fmt::format("{}: lists no models", file.name));
  return models;
}

}  // namespace assay
