#include "app/expect/expectations.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "app/expect/cause_pattern.h"
#include "app/formats/result_table.h"
#include "app/formats/scenario.h"
#include "app/formats/statuses.h"
#include "app/text/strings.h"
#include "core/user_error.h"

namespace assay {
namespace {

std::string expected_status(const TextFile& file, int line, const std::string& status) {
  if (status.empty() || !known_status(status).empty()) return status;
  const std::string word = lowercase(status);
  if (word == "fail" || word == "failed" || word == "xfail") return kAnyFailure;
  file.fail(line, fmt::format("'{}' is not a status such as pass, fail_accuracy or fail_to_run", status));
}

void add_expectations(Expectations& expectations, const TextFile& file, int line, const TableRow& row,
                      const Expectation& shared) {
  if (!row.problem.empty()) file.fail(line, row.problem);
  for (const TableEntry& entry : row.entries) {
    Expectation expectation = shared;
    expectation.key = expected_key(entry.key, shared.key);
    expectation.status = expected_status(file, line, entry.status);
    expectation.cause = entry.cause;
    if (!entry.issue.empty()) expectation.issue = entry.issue;
    expectation.known_issue |= !entry.cause.empty() || expectation.key.model.empty();
    expectation.place = file.place(line);
    if (entry.cause.empty() && entry.status.empty())
      file.fail(line, "the row has neither a status nor a cause");
    if (!entry.cause.empty() && !CausePattern::parse(entry.cause)) {
      file.fail(
          line,
          fmt::format("'{}' is not a cause: give its whole id, or words such as 'eager native_batch_norm'",
                      excerpt(entry.cause)));
    }
    expectations.push_back(std::move(expectation));
  }
}

// Intel's cache of the tables in its open issues.
Expectations parse_issue_cache(const TextFile& file) {
  using nlohmann::json;
  const auto table = ResultTable::with_header("Suite|Dtype|Mode|Model|Expected Result|Issue ID");
  Expectations expectations;
  try {
    const json issues = json::parse(file.text, [&](int depth, json::parse_event_t, json&) {
      if (depth > 16) file.fail(1, "nested more than 16 levels deep");
      return true;
    });
    for (const json& issue : issues) {
      for (const json& texts : issue.at("table_rows")) {
        std::vector<Cell> cells;
        for (const json& text : texts) cells.push_back({std::string(trimmed(text.get<std::string>()))});
        const bool is_known_issue = cells.size() >= table->columns().size() && !is_empty_row(cells[0].text) &&
                                    lowercase(cells[0].text) != "suite";
        if (is_known_issue)
          add_expectations(expectations, file, 1, table->read(cells), {.known_issue = true});
      }
    }
  } catch (const json::parse_error& error) {
    const auto before = std::string_view(file.text).substr(0, error.byte);
    file.fail(static_cast<int>(std::ranges::count(before, '\n')) + 1, "truncated or malformed JSON");
  } catch (const json::exception&) {
    file.fail(1, "expected a list of issues, each with 'table_rows', a list of lists of strings");
  }
  return expectations;
}

std::string link_in_comment(std::string_view comment) {
  static const RE2 kLink(R"((https?://[^\s,;"]+))");
  std::string link;
  RE2::PartialMatch(comment, kLink, &link);
  return link;
}

// "aot_eager" for aot_eager_timm_training.csv; empty for a file that is not named like a baseline.
std::string configuration_of(const std::filesystem::path& file) {
  static const RE2 kBaseline(
      R"((.+?)_(?:huggingface|timm|timm_models|torchbench)_(?:inference|training)\.csv)");
  std::string configuration;
  RE2::FullMatch(lowercase(file.filename().string()), kBaseline, &configuration);
  return configuration;
}

// Beside Markdown and text files that hold expectations, a folder may have a README.
bool holds_expectations(const std::filesystem::path& path) {
  const std::string extension = lowercase(path.extension().string());
  if (path.filename().string().starts_with('.')) return false;
  if (extension == ".csv" || extension == ".tsv") return true;
  if (extension != ".md" && extension != ".txt" && extension != ".json") return false;
  const TextFile file = read_text_file(path);
  if (extension == ".json") return file.text.find("table_rows") != std::string::npos;
  return std::ranges::any_of(file.lines(),
                             [](const Line& line) { return !!ResultTable::with_header(line.text); });
}

}  // namespace

CaseKey expected_key(const CaseKey& in_row, const CaseKey& in_file_name) {
  CaseKey key = completed(in_row, in_file_name);
  for (std::string* field : {&key.suite, &key.model, &key.dtype, &key.mode, &key.device}) {
    if (*field == kEvery) field->clear();
  }
  key.dtype = dtype_on(key.dtype, key.device);
  return key;
}

Expectations parse_expectations(const TextFile& file) {
  static const RE2 kJsonList(R"(^\s*\[\s*[{\]])");
  if (RE2::PartialMatch(file.text, kJsonList)) return parse_issue_cache(file);

  Expectations expectations;
  Expectation shared{.key = scenario_of_file(file.name)};
  std::optional<ResultTable> table;
  bool saw_header = false;
  for (const Line& line : file.lines()) {
    if (is_empty_row(line.text)) continue;
    if (is_comment_row(line.text)) {
      if (std::string link = link_in_comment(line.text); !link.empty()) shared.issue = std::move(link);
      continue;
    }
    if (auto next = ResultTable::with_header(line.text)) {
      table = std::move(next);
      saw_header = true;
      shared.known_issue = table->has(ResultTable::Role::kIssue);
    } else if (table && table->separator() == '|' && line.text.find('|') == std::string_view::npos) {
      table.reset();  // the prose of an issue goes on below its table
    } else if (table) {
      add_expectations(expectations, file, line.number, table->read(line.text), shared);
    }
    shared.issue.clear();
  }
  if (!saw_header) {
    file.fail(
        1, "no table of expectations; expected a header such as 'name,accuracy' or 'name,float32,bfloat16'");
  }
  return expectations;
}

std::vector<std::filesystem::path> expectation_files(const std::filesystem::path& path,
                                                     const std::string& backend) {
  namespace fs = std::filesystem;
  if (!fs::is_directory(path)) return {path};
  std::vector<fs::path> files;
  for (auto entry = fs::recursive_directory_iterator(path); entry != fs::end(entry); ++entry) {
    // Other drivers' and platforms' copies of the baselines are read only when their folder is named.
    const fs::path name = entry->path().filename();
    const bool is_other_copy =
        name == "rocm" || (name == "lts" && fs::exists(entry->path() / ".." / "rolling"));
    if (is_other_copy || name.string().starts_with('.')) entry.disable_recursion_pending();
    if (entry->is_regular_file() && holds_expectations(entry->path())) files.push_back(entry->path());
  }
  if (std::ranges::count(files, backend, configuration_of) > 0) {
    std::erase_if(files, [&](const fs::path& file) {
      const std::string configuration = configuration_of(file);
      return !configuration.empty() && configuration != backend;
    });
  }
  if (files.empty()) throw UserError(fmt::format("{}: the folder has no expectation files", path.string()));
  std::ranges::sort(files);
  return files;
}

Expectations read_expectations(const std::filesystem::path& path, const std::string& backend) {
  Expectations all;
  std::map<CaseKey, std::size_t> in_earlier_files;
  for (const auto& file : expectation_files(path, backend)) {
    const std::size_t first = all.size();
    std::ranges::move(parse_expectations(read_text_file(file)), std::back_inserter(all));
    for (std::size_t i = first; i < all.size(); ++i) {
      if (all[i].known_issue) continue;
      const std::size_t earlier = in_earlier_files.emplace(all[i].key, i).first->second;
      if (earlier < first && all[earlier].status != all[i].status) {
        throw UserError(fmt::format(
            "{}: expects {} of {}, but {} expects {}; name one file or a narrower folder", all[i].place,
            all[i].status, excerpt(all[i].key.model), all[earlier].place, all[earlier].status));
      }
    }
  }
  return all;
}

}  // namespace assay
