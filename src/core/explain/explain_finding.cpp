#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>
#include <vector>

#include "core/explain/explain.h"
#include "core/explain/layout.h"
#include "core/judge/gates.h"
#include "core/results/json.h"

namespace assay {
namespace {

using FactLines = std::vector<std::string>;

std::string stage_fact(const Finding& finding) {
  constexpr std::array kMeanings{
      "one library op, judged on its own inputs",
      "the graph that Dynamo traced differs from the program, both run in fp64",
      "the graph differs after AOTAutograd and its decompositions, both run in fp64",
      "a graph pass changed the result, both graphs run in fp64",
      "a kernel launched by the compiled code, judged on its own inputs",
      "the program's results; no single op or kernel explains them",
  };
  return fmt::format("{}, {}: {}", name_of(finding.stage), finding.backward ? "backward" : "forward",
                     kMeanings.at(static_cast<std::size_t>(finding.stage)));
}

std::string ops_fact(const std::vector<std::string>& ops) {
  if (ops.size() < 2) return in_words(ops);
  return fmt::format("{} (likeliest), with {}", ops.front(), in_words(std::span(ops).subspan(1)));
}

std::string score_fact(const Finding& finding) {
  if (finding.score >= kMaxScore) return "no amount of rounding gives this result";
  const std::map<std::string, std::string> measures = {
      {"rms", "its RMS error"}, {"worst", "its worst element"}, {"bias", "its bias"}};
  const auto measure = measures.find(finding.gate);
  return fmt::format("{}{}, on a scale where the limit is {}", score_label(finding.score),
                     measure == measures.end() ? "" : " for " + measure->second, judge::kRmsGate);
}

std::string poison_fact(const Finding& finding) {
  const std::vector<WrongElement>& worst = finding.errors.worst;
  if (finding.stage != Stage::kKernel || worst.empty() || worst.front().observed != "nan") return "";
  return "fresh buffers start as NaN here, so the kernel may read or return memory that it has not yet "
         "written";
}

std::string tensor_fact(const TensorFacts& tensor) {
  if (tensor.dtype.empty()) return "";
  std::string text = tensor_label(tensor);
  if (!tensor.strides.empty()) {
    text += fmt::format(", strides ({}), {}", fmt::join(tensor.strides, ", "),
                        layout_label(memory_layout(tensor)));
  }
  if (tensor.alignment > 0) text += fmt::format(", aligned to {}", counted(tensor.alignment, "byte"));
  return text;
}

FactLines inputs_fact(const std::vector<TensorFacts>& inputs) {
  FactLines lines;
  for (auto first = inputs.begin(); first != inputs.end();) {
    const auto next =
        std::find_if(first, inputs.end(), [&](const TensorFacts& other) { return other != *first; });
    lines.push_back((next - first > 1 ? fmt::format("{} x ", next - first) : "") + tensor_fact(*first));
    first = next;
  }
  return lines;
}

FactLines errors_fact(const ErrorMap& errors) {
  FactLines lines;
  if (errors.wrong > 0 && errors.total > 0) {
    const double share = 100 * static_cast<double>(errors.wrong) / static_cast<double>(errors.total);
    lines.push_back(fmt::format("{} of {} ({:.3g}%)", count_label(errors.wrong),
                                counted(errors.total, "element"), share));
  }
  lines.insert(lines.end(), errors.patterns.begin(), errors.patterns.end());
  return lines;
}

FactLines values_fact(const std::vector<WrongElement>& elements) {
  FactLines lines;
  std::size_t index_width = 0;
  std::size_t expected_width = 0;
  for (const WrongElement& element : elements) {
    lines.push_back(fmt::format("[{}]", fmt::join(element.index, ", ")));
    index_width = std::max(index_width, lines.back().size());
    expected_width = std::max(expected_width, element.expected.size());
  }
  for (std::size_t i = 0; i < lines.size(); ++i) {
    lines[i] = fmt::format("{:<{}}  expected {:<{}}  observed {}", lines[i], index_width,
                           elements[i].expected, expected_width, elements[i].observed);
  }
  return lines;
}

char map_mark(int percent_wrong) {
  if (percent_wrong >= 50) return '#';
  return percent_wrong > 0 ? '+' : '.';
}

// A map that is much the same everywhere says nothing that the count does not.
FactLines map_fact(const ErrorMap& errors) {
  constexpr int kMostMapLines = 8;
  const auto size = std::ssize(errors.cells);
  const auto right = std::ranges::count(errors.cells, 0);
  const bool whole =
      errors.rows > 0 && errors.columns > 0 && std::int64_t{errors.rows} * errors.columns == size;
  if (!whole || right == size || right * 20 < size) return {};

  // A line shows the worst of the rows that it stands for.
  const std::int64_t count = std::min(errors.rows, kMostMapLines);
  std::vector<int> worst(count * errors.columns);
  for (std::int64_t i = 0; i < size; ++i) {
    int& cell = worst[i / errors.columns * count / errors.rows * errors.columns + i % errors.columns];
    cell = std::max(cell, errors.cells[i]);
  }
  FactLines lines(count);
  for (std::size_t i = 0; i < worst.size(); ++i) lines[i / errors.columns] += map_mark(worst[i]);
  lines.emplace_back("(the output, folded: # mostly wrong, + partly wrong, . right)");
  return lines;
}

FactLines frequency_fact(const Finding& finding) {
  FactLines lines{fmt::format("in {}, with seed {}",
                              counted(finding.bad_calls, finding.stage == Stage::kKernel ? "kernel" : "call"),
                              finding.seed)};
  if (finding.bad_runs < finding.runs) {
    lines.push_back(
        fmt::format("in {} of {} repeats on the same inputs, so suspect a race or uninitialised memory",
                    finding.bad_runs, finding.runs));
  } else if (finding.runs > 1) {
    lines.push_back(fmt::format("in all {} repeats on the same inputs", finding.runs));
  }
  return lines;
}

}  // namespace

std::string headline(const Finding& finding) {
  const std::string place = place_label(finding);
  return fmt::format("{} is {}{}{}, {}{}", culprit_label(finding), name_of(finding.grade),
                     place.empty() ? "" : " at ", place, finding.score < kMaxScore ? "score " : "",
                     score_label(finding.score));
}

std::vector<Fact> facts_of(const Finding& finding) {
  std::vector<Fact> facts;
  const auto add = [&](const char* label, FactLines lines) {
    std::erase(lines, "");
    if (!lines.empty()) facts.push_back({label, std::move(lines)});
  };
  add("why", {finding.reason, poison_fact(finding)});
  add("side", {finding.side == Side::kEager ? "eager: it goes wrong with no compiler involved" : "compiled"});
  add("stage", {stage_fact(finding)});
  add("op", {ops_fact(finding.ops)});
  add("kernel", {finding.kernel});
  add("pass", {finding.pass});
  add("module", {finding.module});
  add("source", {finding.source});
  add("when", {occasion_label(finding)});
  if (finding.sample >= 0)
    add("sample", {sample_label(finding), fmt::format("--sample {} runs it alone", finding.sample)});
  add("score", {score_fact(finding)});
  add("seen", frequency_fact(finding));
  add("inputs", inputs_fact(finding.inputs));
  add("output", {tensor_fact(finding.output)});
  add("values", values_fact(finding.errors.worst));
  add("errors", errors_fact(finding.errors));
  return facts;
}

std::string explain(const Finding& finding) {
  std::vector<Fact> facts = facts_of(finding);
  facts.push_back({"map", map_fact(finding.errors)});
  std::string text = headline(finding) + "\n";
  for (const Fact& fact : facts) {
    std::string_view label = fact.label;
    for (const std::string& line : fact.lines) {
      fmt::format_to(std::back_inserter(text), "  {:<8} {}\n", std::exchange(label, ""), line);
    }
  }
  return text;
}

}  // namespace assay
