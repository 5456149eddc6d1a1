#include "app/store/index_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <iterator>

namespace assay {
namespace {

// Removes the text up to and including `end`, and returns it without `end`.
std::string_view take_field(std::string_view& text, char end) {
  const std::string_view field = text.substr(0, text.find(end));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

template <class Number>
Number take_number(std::string_view& text, char end) {
  const std::string_view field = take_field(text, end);
  Number number{};
  std::from_chars(field.data(), field.data() + field.size(), number);
  return number;
}

template <class Number>
std::vector<Number> take_numbers(std::string_view& text, char end) {
  std::vector<Number> numbers;
  std::string_view list = take_field(text, end);
  if (!list.empty()) numbers.reserve(std::ranges::count(list, ',') + 1);
  while (!list.empty()) numbers.push_back(take_number<Number>(list, ','));
  return numbers;
}

}  // namespace

std::string encode_signature(const Call& call) {
  std::string text = fmt::format("{} {:d} {} ", call.check, call.backward, static_cast<int>(call.outcome));
  for (const TensorFacts& input : call.inputs) {
    fmt::format_to(std::back_inserter(text), "{}:{}:{}:{};", input.dtype, input.alignment,
                   fmt::join(input.shape, ","), fmt::join(input.strides, ","));
  }
  return text;
}

Call decode_signature(std::string_view text) {
  Call call;
  call.check = take_field(text, ' ');
  call.backward = take_number<int>(text, ' ') != 0;
  call.outcome =
      static_cast<Outcome>(std::clamp(take_number<int>(text, ' '), 0, static_cast<int>(Outcome::kWrong)));
  call.inputs.reserve(std::ranges::count(text, ';'));
  while (!text.empty()) {
    TensorFacts& input = call.inputs.emplace_back();
    input.dtype = take_field(text, ':');
    input.alignment = take_number<int>(text, ':');
    input.shape = take_numbers<std::int64_t>(text, ':');
    input.strides = take_numbers<std::int64_t>(text, ';');
  }
  return call;
}

std::string encode_cells(std::span<const int> cells) { return fmt::format("{}", fmt::join(cells, ",")); }
std::vector<int> decode_cells(std::string_view text) { return take_numbers<int>(text, ';'); }

std::string encode_op_peaks(std::span<const OpPeak> peaks) {
  std::string text;
  for (const OpPeak& peak : peaks) {
    fmt::format_to(std::back_inserter(text), "{}\t{}\t{:.4g}\n", peak.check, peak.op, peak.score);
  }
  return text;
}

std::vector<OpPeak> decode_op_peaks(std::string_view text) {
  std::vector<OpPeak> peaks;
  peaks.reserve(std::ranges::count(text, '\n'));
  while (!text.empty()) {
    OpPeak& peak = peaks.emplace_back();
    peak.check = take_field(text, '\t');
    peak.op = take_field(text, '\t');
    peak.score = take_number<double>(text, '\n');
  }
  return peaks;
}

std::string encode_profiles(std::span<const ScoreProfile> profiles) {
  std::string text;
  for (const ScoreProfile& profile : profiles) text += fmt::format("{}\t{}\n", profile.check, profile.levels);
  return text;
}

std::vector<ScoreProfile> decode_profiles(std::string_view text) {
  std::vector<ScoreProfile> profiles;
  while (!text.empty()) {
    ScoreProfile& profile = profiles.emplace_back();
    profile.check = take_field(text, '\t');
    profile.levels = take_field(text, '\n');
  }
  return profiles;
}

}  // namespace assay
