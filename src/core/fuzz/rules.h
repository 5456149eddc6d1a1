// Every kind of statement that the generator knows, in tables by subject.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/fuzz/builder.h"

namespace assay::fuzz {

using Rules = std::vector<Rule>;

Rules pointwise_rules();
Rules view_rules();
Rules axis_rules();
Rules index_rules();
Rules layer_rules();
Rules effect_rules();

// The tables one after another, each rule with the family of its table.
inline Rules in_families(std::initializer_list<std::pair<Family, Rules>> tables) {
  Rules all;
  for (const auto& [family, rules] : tables) {
    for (const Rule& rule : rules) all.emplace_back(rule).family = family;
  }
  return all;
}

// Words of Python.
inline std::string word(std::int64_t number) { return std::to_string(number); }
// What comes before the index of that axis in a subscript.
inline std::string axes_before(int axis) {
  std::string text;
  for (int i = 0; i < axis; ++i) text += ":, ";
  return text;
}

// A slice that is not empty.
struct Slice {
  std::int64_t start = 0;
  std::string stop;  // empty for the end
  std::int64_t step = 1;
  Extent length;

  static Slice draw(Builder& builder, Extent whole);
  [[nodiscard]] std::string text() const;
};

}  // namespace assay::fuzz
