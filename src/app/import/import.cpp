#include "app/import/import.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "app/formats/scenario.h"
#include "app/formats/statuses.h"
#include "app/import/ledger.h"
#include "app/import/thread_reader.h"
#include "app/text/strings.h"
#include "core/explain/explain.h"
#include "core/user_error.h"

namespace assay::import {
namespace {

constexpr std::size_t kMostLinesShown = 100;

std::vector<std::filesystem::path> result_files_in(const std::filesystem::path& folder) {
  static const std::set<std::string> kExtensions{".csv", ".tsv", ".log", ".txt", ".md"};
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const std::string name = lowercase(entry.path().filename().string());
    if (entry.is_regular_file() && kExtensions.contains(lowercase(entry.path().extension().string())) &&
        !name.starts_with('.') && name.find("performance") == std::string::npos) {
      files.push_back(entry.path());
    }
  }
  // Logs first: shards can garble a log, so its CSV has the last word.
  std::ranges::sort(files, {}, [](const auto& file) { return std::pair(file.extension() != ".log", file); });
  return files;
}

// A CSV and its logs, as Intel's script names them, are of one job.
std::string job_of(const std::filesystem::path& file) {
  static const RE2 kLogEnding(R"((?:_all|_card\d+)?\.log$|\.csv$)", RE2::Latin1);
  std::string job = file.string();
  RE2::Replace(&job, kLogEnding, "");
  return job;
}

// Two jobs may be of different backends or nights, so neither revises the other.
void reconcile(CaseResult& kept, CaseResult later, bool is_same_job) {
  if (later.status == status::kNotRun) return;
  if (is_same_failure(kept.status, later.status)) {
    if (later.upstream_detail.empty()) later.upstream_detail = kept.upstream_detail;
  } else if (is_same_job || kept.status == status::kNotRun) {
    later.history.insert(later.history.begin(), kept.status);
  } else {
    throw UserError(
        fmt::format("{} has two results: {} {}, and {} {}; import each file into a run of its own",
                    case_label(kept.key), kept.status, kept.notes.back(), later.status, later.notes.back()));
  }
  kept = std::move(later);
}

void remark_on_unknown_fields(Imported& imported) {
  const std::map<std::string, std::string CaseKey::*> fields{{"suite", &CaseKey::suite},
                                                             {"dtype", &CaseKey::dtype},
                                                             {"mode", &CaseKey::mode},
                                                             {"device", &CaseKey::device}};
  for (const auto& field : fields) {
    const auto count = std::ranges::count_if(
        imported.cases, [&](const CaseResult& each) { return each.key.*field.second == kUnknown; });
    if (count > 0) {
      imported.remarks.push_back(
          fmt::format("the {0} of {1} is not stated, and is imported as unknown; --{0} gives it", field.first,
                      counted(count, "case")));
    }
  }
}

std::string indented_list(const char* title, const std::vector<std::string>& lines) {
  std::string text = lines.empty() ? "" : fmt::format("{}:\n", title);
  for (std::size_t i = 0; i < std::min(lines.size(), kMostLinesShown); ++i)
    text += fmt::format("  {}\n", lines[i]);
  if (lines.size() > kMostLinesShown) text += fmt::format("  and {} more\n", lines.size() - kMostLinesShown);
  return text;
}

}  // namespace

Imported import_files(const std::vector<std::filesystem::path>& paths, const CaseKey& given,
                      ModelNames names) {
  Imported imported;
  std::map<CaseKey, std::pair<std::size_t, std::string>> seen;  // index; the job, if only its logs had it
  for (const std::filesystem::path& path : paths) {
    bool has_results = false;
    for (const auto& file : std::filesystem::is_directory(path) ? result_files_in(path) : std::vector{path}) {
      const TextFile text = read_text_file(file);
      Thread thread = ThreadReader(text, given, names).read();
      const std::string job = job_of(file);
      for (CaseResult& result : cases_of(thread)) {
        CaseKey key = result.key;
        key.model = lowercase(key.model);
        const auto [entry, is_new] =
            seen.try_emplace(std::move(key), imported.cases.size(), file.extension() == ".log" ? job : "");
        if (is_new) {
          imported.cases.push_back(std::move(result));
        } else {
          auto& [index, logged_by] = entry->second;
          reconcile(imported.cases[index], std::move(result), logged_by == job);
          if (logged_by != job || file.extension() != ".log") logged_by.clear();
        }
      }
      has_results |= !thread.claims.empty();
      for (auto& [name, value] : thread.environment) imported.environment[name] = std::move(value);
      std::ranges::move(thread.not_understood, std::back_inserter(imported.not_understood));
      std::ranges::move(thread.remarks, std::back_inserter(imported.remarks));
    }
    if (!has_results) imported.remarks.push_back(fmt::format("{}: holds no results", path.string()));
  }
  if (imported.cases.empty()) {
    if (!imported.not_understood.empty()) {
      throw UserError(fmt::format("no results found; not understood: {}", imported.not_understood.front()));
    }
    throw UserError(
        fmt::format("{}: no results found; expected an accuracy CSV, a console log, or a report with summary "
                    "blocks, lists, tables or commands",
                    paths.front().string()));
  }
  remark_on_unknown_fields(imported);
  return imported;
}

std::string describe(const Imported& imported, const std::filesystem::path& run) {
  std::map<std::string, int> by_status;
  for (const CaseResult& each : imported.cases) ++by_status[each.status];
  std::vector<std::string> counts;
  counts.reserve(by_status.size());
  for (const auto& [status, count] : by_status) counts.push_back(fmt::format("{} {}", count, status));
  const auto revised =
      std::ranges::count_if(imported.cases, [](const CaseResult& each) { return !each.history.empty(); });
  return fmt::format("Imported {} into {}: {}{}\n", counted(std::ssize(imported.cases), "case"), run.string(),
                     fmt::join(counts, ", "),
                     revised > 0 ? fmt::format(" ({} revised by later text)", revised) : "") +
         indented_list("Notes", imported.remarks) +
         indented_list("Lines that looked like results and were not understood", imported.not_understood);
}

}  // namespace assay::import
