// A generated program, as plain data.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/fuzz/types.h"

namespace assay::fuzz {

// "123" is a program, and "123-0-4" is what is left of it without its statements 0 and 4.
struct Name {
  std::int64_t number = 0;
  std::set<int> dropped;

  static std::optional<Name> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  auto operator<=>(const Name&) const = default;
};

enum class Family {
  kPointwise,
  kCast,
  kConstant,
  kView,
  kCopy,
  kReduction,
  kAlongAxis,
  kJoin,
  kGather,
  kScatter,
  kProduct,
  kLayer,
  kWrite,
  kControl,
};

// What an input holds. The numbers repeat to fill its memory.
struct Contents {
  variation::Placement placement;
  std::vector<double> numbers;
};

struct Value {
  std::string name;
  Type type;
  std::optional<Contents> contents;  // of an input
  bool is_returned = false;          // even though a later statement reads it
};

inline constexpr int kNoValue = -1;

// One line of Python. Values are known by their place in the program.
struct Statement {
  int number = 0;
  Family family = Family::kPointwise;
  std::string op;  // as the op table has it, with no namespace
  std::string text;
  std::vector<int> reads;
  int result = kNoValue;
  bool is_in_builder = false;  // it makes an input that is a view of another
};

struct Program {
  Name name;
  std::vector<Value> values;
  std::vector<Statement> statements;
  bool is_training = false;
  std::string dynamic;  // as in Settings

  // Those whose size varies come first, since `--dynamic` takes the batch size from the first.
  [[nodiscard]] std::vector<int> inputs() const;
  [[nodiscard]] std::vector<int> outputs() const;
};

// What programs that were reduced from one fault tend to share: "a write, dropout", "add on whole numbers".
std::string signature_of(const Program& program);

// Whether an op is in most programs, so that its name alone says little about a fault.
bool is_commonplace(const std::string& op);

}  // namespace assay::fuzz
