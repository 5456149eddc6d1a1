#include "app/formats/result_table.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

#include "app/formats/scenario.h"
#include "app/formats/statuses.h"
#include "app/text/strings.h"

namespace assay {
namespace {

using ColumnRole = ResultTable::Role;

ResultTable::Column column_titled(std::string_view title, bool wants_expected) {
  using enum ResultTable::Role;
  static const std::map<std::string, ColumnRole> kTitles{
      {"name", kModel},      {"model", kModel},       {"models", kModel},    {"modelname", kModel},
      {"accuracy", kStatus}, {"status", kStatus},     {"result", kStatus},   {"accuracyresult", kStatus},
      {"suite", kSuite},     {"category", kScenario}, {"dtype", kDtype},     {"dtypes", kDtype},
      {"datatype", kDtype},  {"precision", kDtype},   {"mode", kMode},       {"dev", kDevice},
      {"device", kDevice},   {"scenario", kScenario}, {"backend", kOrigin},  {"compiler", kOrigin},
      {"machine", kOrigin},  {"platform", kOrigin},   {"tag", kOrigin},      {"batchsize", kBatchSize},
      {"issue", kIssue},     {"issueid", kIssue},     {"issuelink", kIssue}, {"link", kIssue},
      {"cause", kCause},
  };
  std::string letters = lowercase(title);
  if (letters.ends_with(".csv")) return {kScenario};
  std::erase_if(letters, [](unsigned char c) { return std::isalnum(c) == 0; });
  if (const auto found = kTitles.find(letters); found != kTitles.end()) return {found->second};
  static const RE2 kNew(R"((?i)\W*(?:new|actual|target|current)[ _]?(?:status|result|accuracy)?\W*(?:\(.*)?)",
                        RE2::Latin1);
  static const RE2 kFormer(
      R"((?i)\W*(?:expected|base(?:line)?|ref(?:erence)?|old|previous)[ _]?(?:status|result|accuracy)?\W*(?:\(.*)?)",
      RE2::Latin1);
  if (RE2::FullMatch(title, kNew)) return {kStatus};
  if (RE2::FullMatch(title, kFormer))
    return {letters.starts_with("expected") && wants_expected ? kStatus : kFormerStatus};
  const Mentions mentions = mentions_in_label(title);
  const CaseKey scenario = mentions.single();
  if (mentions.other_words == 0 && !(scenario.dtype + scenario.mode).empty()) return {kGridStatus, scenario};
  return {};
}

// Without Markdown's emphasis, code marks and links, HTML tags and colours.
std::string undecorated(std::string text) {
  static const RE2 kLink(R"(\[([^\]]*)\]\([^)]*\))");
  static const RE2 kMarkup(R"(</?[a-z][^<>]*>|&nbsp;|\x1B\[[\d;]*m)");
  if (text.find_first_of("`*[<&\x1B") == std::string::npos || text == kEvery) return text;
  RE2::GlobalReplace(&text, kMarkup, "");
  RE2::GlobalReplace(&text, kLink, R"(\1)");
  std::erase_if(text, [](char c) { return c == '`' || c == '*'; });
  return std::string(trimmed(text));
}

bool says_every(std::string_view text) {
  const std::string word = lowercase(text);
  return word == kEvery || word == "all" || word == "any" || word == "both";
}

bool says_nothing(std::string_view text) {
  const std::string word = lowercase(text);
  return word.empty() || word == "-" || word == "/" || word == "n/a" || word == "na" || word == kUnknown;
}

// Empty if the cell holds no status.
std::string status_in_cell(const std::string& text) {
  if (std::string known = known_status(text); !known.empty()) return known;
  // A coloured mark may stand before it, and a link or remark in brackets after it.
  static const RE2 kDecorated(R"([^\w]*([A-Za-z][\w ]{0,60}?)[.!]?(?:\s[^\w(]*)?(?:[(#].*)?)", RE2::Latin1);
  std::string word;
  if (!RE2::FullMatch(undecorated(text), kDecorated, &word)) return "";
  if (std::string known = known_status(word); !known.empty()) return known;
  return word.find(' ') == std::string::npos ? word : "";
}

// The values of a suite, dtype or mode cell; none if it is not one.
std::vector<std::string> scenario_values(ColumnRole role, const std::string& text) {
  if (says_nothing(text)) return {""};
  if (says_every(text)) return {kEvery};
  if (role == ColumnRole::kSuite && lowercase(text) == "file") return {"file"};
  if (role == ColumnRole::kSuite && !any_suite_named(text).empty()) return {any_suite_named(text)};
  if (role == ColumnRole::kDtype && std::ranges::count(kOpDtypes, lowercase(text)) > 0)
    return {lowercase(text)};
  Mentions mentions = mentions_in(text);
  if (role == ColumnRole::kSuite) return std::move(mentions.suites);
  return std::move(role == ColumnRole::kDtype ? mentions.dtypes : mentions.modes);
}

// One entry for each of `values`, in place of each entry.
void multiply_entries(std::vector<TableEntry>& entries, std::string CaseKey::*field,
                      const std::vector<std::string>& values) {
  std::vector<TableEntry> product;
  for (TableEntry& entry : entries) {
    for (const std::string& value : values) {
      if (!value.empty()) entry.key.*field = value;
      product.push_back(entry);
    }
  }
  entries = std::move(product);
}

std::vector<std::string> models_in_cell(const std::string& text) {
  if (says_every(text)) return {kEvery};
  if (text.find(".py") != std::string::npos) return {text};
  std::vector<std::string> models;
  for (const std::string_view name : split_on(text, ",")) models.emplace_back(name);
  return models;
}

// "timm:lcnet_050", as `assay run` takes it.
void split_suite_from_model(CaseKey& key) {
  const std::size_t colon = key.model.find(':');
  if (colon == std::string::npos) return;
  if (std::string suite = any_suite_named(key.model.substr(0, colon)); !suite.empty()) {
    key.suite = std::move(suite);
    key.model.erase(0, colon + 1);
  }
}

// The entries of a row before its statuses are known. Sets `problem` if a cell makes no sense.
std::vector<TableEntry> row_subjects(const ResultTable& table, const std::vector<Cell>& cells,
                                     std::string& problem) {
  using enum ResultTable::Role;
  std::vector<TableEntry> entries(1);
  const auto each = [&](const auto& change) { std::ranges::for_each(entries, change); };
  for (std::size_t i = 0; i < std::min(cells.size(), table.columns().size()) && problem.empty(); ++i) {
    const ColumnRole role = table.columns()[i].role;
    const std::string& text = cells[i].text;
    const auto choose = [&](std::string CaseKey::*field, const char* what) {
      const auto values = scenario_values(role, undecorated(text));
      if (values.empty()) problem = fmt::format("'{}' is not a {}", excerpt(text), what);
      multiply_entries(entries, field, values);
    };
    if (role == kSuite) choose(&CaseKey::suite, "suite");
    if (role == kDtype) choose(&CaseKey::dtype, "dtype");
    if (role == kMode) choose(&CaseKey::mode, "mode");
    if (role == kModel && !text.empty()) {
      multiply_entries(entries, &CaseKey::model, models_in_cell(undecorated(text)));
    }
    if (role == kDevice && !says_nothing(text)) each([&](TableEntry& e) { e.key.device = lowercase(text); });
    const bool is_origin = role == kOrigin || (role == kScenario && text.ends_with(".csv"));
    if (is_origin && known_status(text).empty()) each([&](TableEntry& e) { e.origin += text; });
    if (role == kIssue) each([&](TableEntry& e) { e.issue = text; });
    if (role == kCause && !says_nothing(text)) each([&](TableEntry& e) { e.cause = undecorated(text); });
    if (role == kBatchSize) {
      each([&](TableEntry& e) { std::from_chars(text.data(), text.data() + text.size(), e.batch_size); });
    }
    if (role == kScenario) {
      const CaseKey scenario = mentions_in_label(text).single();
      each([&](TableEntry& e) { e.key = completed(e.key, scenario); });
    }
  }
  each([](TableEntry& e) { split_suite_from_model(e.key); });
  if (problem.empty() && (entries.empty() || (entries[0].key.model.empty() && entries[0].cause.empty()))) {
    problem = "the row names no model";
  }
  return entries;
}

}  // namespace

std::optional<ResultTable> ResultTable::with_header(std::string_view line, Purpose purpose) {
  static const RE2 kHasSubject("(?i)name|model|cause");
  if (line.size() > 4096 || !RE2::PartialMatch(line, kHasSubject)) return std::nullopt;
  static const RE2 kHasResult(R"((?i)\b(?:new|actual|target|current)|[|,;\t] *(?:status|result|accuracy))",
                              RE2::Latin1);
  const bool wants_expected = purpose == Purpose::kExpectations || !RE2::PartialMatch(line, kHasResult);
  for (const char separator : kCellSeparators) {
    ResultTable table;
    table.purpose_ = purpose;
    table.separator_ = separator;
    bool is_prose = false;
    for (const Cell& cell : split_row(line, separator)) {
      Column column = column_titled(cell.text, wants_expected);
      // Spaces separate the words of a sentence too, so only upstream's own titles may be unknown ones.
      const bool is_plain_word = cell.text.find('_') == std::string::npos;
      is_prose |= separator == ' ' && column.role == Role::kOther && is_plain_word;
      const bool may_repeat = column.role == Role::kGridStatus || column.role == Role::kScenario ||
                              column.role == Role::kOrigin || column.role == Role::kFormerStatus;
      table.columns_.push_back(!may_repeat && table.has(column.role) ? Column{} : std::move(column));
    }
    if (table.has(Role::kStatus)) {
      std::ranges::replace_if(
          table.columns_, [](const Column& column) { return column.role == Role::kGridStatus; }, Column{});
    }
    const bool has_results = std::ranges::any_of(
        std::array{Role::kStatus, Role::kGridStatus, Role::kDtype, Role::kMode, Role::kCause},
        [&](Role role) { return table.has(role); });
    const bool lists_causes = table.has(Role::kCause) && table.has(Role::kIssue);
    if (!is_prose && ((table.has(Role::kModel) && has_results) || lists_causes)) return table;
  }
  return std::nullopt;
}

TableRow ResultTable::read(std::string_view line) const {
  const std::vector<Cell> cells = split_row(line, separator_);
  const auto is_unclosed = [](const Cell& cell) { return cell.text.rfind('"') == 0; };
  const bool has_quoting = separator_ != '|' && separator_ != ' ';
  if (has_quoting && std::ranges::count(line, '"') % 2 != 0 && std::ranges::any_of(cells, is_unclosed)) {
    return {.problem = "a quoted cell does not end on its line; remove the line break in it",
            .is_short = true};
  }
  return read(cells);
}

TableRow ResultTable::read(const std::vector<Cell>& cells) const {
  const std::string first = cells.empty() ? "" : lowercase(undecorated(cells[0].text));
  if (first == "total" || first == "totals") return {};  // a spreadsheet's last row
  TableRow row{.is_short = cells.size() < columns_.size()};
  const std::vector<TableEntry> subjects = row_subjects(*this, cells, row.problem);
  if (!has(Role::kStatus) && !has(Role::kGridStatus)) row.entries = subjects;
  for (std::size_t i = 0; i < columns_.size() && row.problem.empty(); ++i) {
    const Role role = columns_[i].role;
    if (role != Role::kStatus && role != Role::kGridStatus) continue;
    if (i >= cells.size()) {
      row.problem = fmt::format("the row has {} of the header's {} cells", cells.size(), columns_.size());
      break;
    }
    const bool is_blank = says_nothing(cells[i].text);
    if (is_blank && role == Role::kGridStatus) continue;
    std::string status = is_blank ? "" : status_in_cell(cells[i].text);
    static const RE2 kPassAndFail(R"((?i)^\W*pass.*(?:\bfail|_fail|\bOOM))", RE2::Latin1);
    if (purpose_ == Purpose::kResults && RE2::PartialMatch(cells[i].text, kPassAndFail)) status.clear();
    // Upstream's rows for a timeout or a loading error leave out the tag, so their status is one cell early.
    if (cells[i].text == "0" && i > 0) status = known_status(cells[i - 1].text);
    if (status.empty() && (!is_blank || subjects[0].cause.empty())) {
      row.problem =
          is_blank ? "the row has no status" : fmt::format("'{}' is not a status", excerpt(cells[i].text));
    }
    for (TableEntry entry : subjects) {
      entry.key = completed(std::move(entry.key), columns_[i].scenario);
      entry.status = status;
      entry.column = i;
      row.entries.push_back(std::move(entry));
    }
  }
  for (std::size_t i = 0; purpose_ == Purpose::kResults && i < std::min(cells.size(), columns_.size()); ++i) {
    if (columns_[i].role != Role::kOther || !row.problem.empty()) continue;
    const std::string unread = known_status(undecorated(cells[i].text));
    if (!unread.empty() && std::ranges::count(row.entries, unread, &TableEntry::status) == 0) {
      row.problem = fmt::format(
          "column {} has another status; title the one to read 'status', and an earlier one 'baseline'",
          i + 1);
    }
  }
  if (!row.problem.empty()) row.entries.clear();
  return row;
}

bool ResultTable::has(Role role) const { return std::ranges::count(columns_, role, &Column::role) > 0; }

}  // namespace assay
