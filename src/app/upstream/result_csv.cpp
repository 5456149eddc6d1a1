#include "app/upstream/result_csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <functional>
#include <thread>

#include "app/formats/table.h"
#include "app/formats/text_file.h"
#include "app/platform/file_lock.h"
#include "core/user_error.h"

namespace assay::upstream {
namespace {

constexpr std::array kCounterColumns{"calls_captured",    "unique_graphs",       "fallbacks_to_eager",
                                     "graph_breaks",      "unique_graph_breaks", "autograd_captures",
                                     "autograd_compiles", "cudagraph_skips"};
constexpr std::chrono::seconds kLongestWaitForLock{120};

// The header first.
using CsvLines = std::vector<std::vector<std::string>>;

CsvLines read_csv_lines(const std::filesystem::path& path) {
  CsvLines lines;
  if (!std::filesystem::exists(path)) return lines;
  const TextFile file = read_text_file(path);
  for (const Line& line : file.lines()) {
    std::vector<std::string>& cells = lines.emplace_back();
    for (Cell& cell : split_row(line.text, ',')) cells.push_back(std::move(cell.text));
    if (lines.size() == 1 && (cells.size() < 2 || cells[0] != "dev" || cells[1] != "name")) {
      file.fail(line.number, "not a result CSV, which starts with 'dev,name'; choose another --output");
    }
  }
  return lines;
}

void rewrite_csv(const std::filesystem::path& path, const std::function<void(CsvLines&)>& change) {
  std::error_code reported_by_lock;
  std::filesystem::create_directories(path.parent_path(), reported_by_lock);
  // The CSV itself is replaced, so it cannot carry the lock.
  const auto lock_file = path.parent_path() / ("." + path.filename().string() + ".lock");
  const auto deadline = std::chrono::steady_clock::now() + kLongestWaitForLock;
  std::optional<platform::FileLock> lock;
  while (!lock.emplace(lock_file).held()) {
    if (std::chrono::steady_clock::now() > deadline)
      throw UserError(fmt::format("{} stays locked by another process", path.string()));
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }

  CsvLines lines = read_csv_lines(path);
  change(lines);
  if (lines.empty()) return;
  std::string text;
  for (std::vector<std::string>& cells : lines) {
    cells.resize(std::max(cells.size(), lines.front().size()), "0");
    for (std::string& cell : cells) cell = quoted_cell(cell);
    text += fmt::format("{}\n", fmt::join(cells, ","));
  }
  replace_file(path, text);
}

}  // namespace

CsvRow csv_row(const CaseResult& result, const std::optional<std::string>& tag) {
  const auto value_or_zero = [](const auto& map, const char* name) {
    return map.contains(name) ? map.at(name) : 0;
  };
  CsvRow row{{"dev", result.key.device},
             {"name", result.key.model},
             {"batch_size", std::to_string(result.batch_size)}};
  if (tag) row.emplace_back("tag", *tag);
  row.emplace_back("accuracy", result.status);
  for (const char* counter : kCounterColumns)
    row.emplace_back(counter, std::to_string(value_or_zero(result.counters, counter)));
  row.emplace_back("compilation_latency",
                   fmt::format("{:.6f}", value_or_zero(result.phase_seconds, "compile")));
  return row;
}

void append_row(const std::filesystem::path& file, const CsvRow& row) {
  rewrite_csv(file, [&](CsvLines& lines) {
    if (lines.empty()) lines.emplace_back();
    std::vector<std::string>& header = lines.front();
    std::vector<std::string> cells;
    for (const auto& [column, value] : row) {
      const auto index = static_cast<std::size_t>(std::ranges::find(header, column) - header.begin());
      if (index == header.size()) header.push_back(column);
      cells.resize(header.size(), "0");
      cells[index] = value;
    }
    lines.push_back(std::move(cells));
  });
}

void remove_rows(const std::filesystem::path& file, const std::vector<CaseKey>& cases) {
  rewrite_csv(file, [&](CsvLines& lines) {
    std::erase_if(lines, [&](const std::vector<std::string>& cells) {
      return cells.size() > 1 && std::ranges::any_of(cases, [&](const CaseKey& key) {
               return cells[0] == key.device && cells[1] == key.model;
             });
    });
  });
}

std::string column_summary(const std::vector<CsvRow>& rows) {
  if (rows.empty()) return "";
  const auto mean = [&](std::size_t column, const auto& value_of) {
    double sum = 0;
    for (const CsvRow& row : rows) sum += value_of(row[column].second);
    return sum / static_cast<double>(rows.size());
  };
  const auto number = [](const std::string& cell) { return std::stod(cell); };
  std::string text;
  for (std::size_t i = 0; i < rows.front().size(); ++i) {
    const std::string& column = rows.front()[i].first;
    if (column == "accuracy") {
      text += fmt::format("{:19} pass_rate={:.2f}%\n", column,
                          mean(i, [](const std::string& cell) { return cell == status::kPass ? 100 : 0; }));
    } else if (column == "compilation_latency") {
      text += fmt::format("{:19} mean={:.3f} seconds\n", column, mean(i, number));
    } else if (std::ranges::count(kCounterColumns, column) > 0) {
      const double geometric =
          std::exp(mean(i, [&](const std::string& cell) { return std::log(number(cell)); }));
      text += fmt::format("{:19} gmean={:.2f}x mean={:.3f}x\n", column, geometric, mean(i, number));
    }
  }
  return text;
}

}  // namespace assay::upstream
