#include "app/report/log_notes.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "app/text/strings.h"

namespace assay {
namespace {

constexpr std::size_t kMostLogNotes = 12;
constexpr std::size_t kLongestLogNote = 200;

}  // namespace

LogNotes notes_in_log(std::string_view log) {
  // Latin-1 reads any bytes, and a log need not be valid UTF-8.
  static const RE2 kTrace(R"(debug trace: (\S+))", RE2::Latin1);
  static const RE2 kNote(
      R"((?i)\bspills?\b|\bptxas\b|\bGRF mode|\d: warning: |out of resource|recompile_limit|skipping cudagraphs|Compiled module path)",
      RE2::Latin1);

  LogNotes notes;
  std::vector<int> repeats;
  for (const std::string_view line : split_on(log, "\r\n")) {
    const re2::StringPiece text(line.data(), line.size());
    std::string trace;
    if (RE2::PartialMatch(text, kTrace, &trace) && notes.debug_traces.size() < kMostLogNotes) {
      notes.debug_traces.push_back(std::move(trace));
    }
    if (!RE2::PartialMatch(text, kNote)) continue;
    const std::string_view note = line.substr(0, kLongestLogNote);
    if (const auto seen = std::ranges::find(notes.compiler, note); seen != notes.compiler.end()) {
      ++repeats[seen - notes.compiler.begin()];
    } else if (notes.compiler.size() < kMostLogNotes) {
      notes.compiler.emplace_back(note);
      repeats.push_back(1);
    }
  }
  for (std::size_t i = 0; i < repeats.size(); ++i) {
    if (repeats[i] > 1) notes.compiler[i] += fmt::format(" ({} times)", repeats[i]);
  }
  return notes;
}

}  // namespace assay
