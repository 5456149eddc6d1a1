#include "core/fuzz/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/semantics/op_table.h"

namespace assay::fuzz {
namespace {

bool is_about_memory(const Statement& statement) {
  const Family family = statement.family;
  return family == Family::kView || family == Family::kWrite || family == Family::kScatter;
}

// Where any of a family of statements would do as well, the family's name.
std::string role_in(const Program& program, const Statement& statement) {
  static const std::set<std::string> kUnusualViews{"alias", "contiguous", "dropout", "expand", "unfold"};
  if (statement.family == Family::kView && !kUnusualViews.contains(statement.op)) return "a view";
  if (statement.family == Family::kWrite) return "a write";
  if (statement.family == Family::kScatter) return "a scatter";
  const auto reads_it_as_memory = [&](const Statement& other) {
    return is_about_memory(other) && std::ranges::count(other.reads, statement.result) > 0;
  };
  const bool only_fills = statement.family == Family::kPointwise || statement.family == Family::kCast;
  return only_fills && std::ranges::any_of(program.statements, reads_it_as_memory) ? "a new tensor"
                                                                                   : statement.op;
}

}  // namespace

std::optional<Name> Name::parse(std::string_view text) {
  Name name;
  const char* end = text.data() + text.size();
  auto read = std::from_chars(text.data(), end, name.number);
  while (read.ec == std::errc() && read.ptr != end && *read.ptr == '-') {
    int statement = 0;
    read = std::from_chars(read.ptr + 1, end, statement);
    name.dropped.insert(std::max(statement, 0));
  }
  const bool is_valid = read.ec == std::errc() && name.number >= 0 && name.text() == text;
  return is_valid ? std::optional(name) : std::nullopt;
}

std::string Name::text() const {
  return fmt::format("{}{}{}", number, dropped.empty() ? "" : "-", fmt::join(dropped, "-"));
}

std::vector<int> Program::inputs() const {
  std::set<int> given;
  for (const Statement& statement : statements) {
    if (statement.is_in_builder) given.insert(statement.result);
    for (const int read : statement.reads) {
      if (values[read].contents) given.insert(read);
    }
  }
  std::vector<int> ordered(given.begin(), given.end());
  std::stable_partition(ordered.begin(), ordered.end(),
                        [&](int id) { return element_count(values[id].type.shape).varies(); });
  return ordered;
}

std::vector<int> Program::outputs() const {
  std::vector<int> returned;
  for (const Statement& statement : statements) {
    // What is written to shows the write.
    if (statement.family != Family::kWrite) {
      std::erase_if(returned, [&](int id) {
        return !values[id].is_returned && std::ranges::count(statement.reads, id) > 0;
      });
    }
    if (statement.result != kNoValue && !statement.is_in_builder) returned.push_back(statement.result);
  }
  return returned;
}

std::string signature_of(const Program& program) {
  std::set<std::string> words;
  bool has_floats = false;
  const auto is_float = [&](int id) {
    return id != kNoValue && is_in(program.values[id].type.dtype, kFloats);
  };
  for (const Statement& statement : program.statements) {
    words.insert(program.statements.size() == 1 ? statement.op : role_in(program, statement));
    has_floats = has_floats || is_float(statement.result) || std::ranges::any_of(statement.reads, is_float);
  }
  const bool is_arithmetic = std::ranges::none_of(program.statements, is_about_memory);
  return fmt::format("{}{}", fmt::join(words, ", "), is_arithmetic && !has_floats ? " on whole numbers" : "");
}

bool is_commonplace(const std::string& op) {
  const semantics::Row row = semantics::row_of(op);
  const bool is_plain_arithmetic = row.kind == semantics::Kind::kRounded && !row.has_conventions;
  return is_plain_arithmetic || row.copies || row.role != semantics::Role::kComputes;
}

}  // namespace assay::fuzz
