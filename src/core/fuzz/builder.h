// Grows a program statement by statement, and keeps track of what makes the next one valid.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

#include "core/fuzz/program.h"

namespace assay::fuzz {

class Builder;

// How a result's dtype follows from that of its operands.
enum class Yields { kSame, kFloat, kBool, kIndex, kSum };

// A bound on a result's magnitude is `growth` times that of its operands, unless `growth` is one of these.
inline constexpr double kAnyGrowth = variation::kUnbounded;  // it may not even be finite
inline constexpr double kProductOfOperands = -1;

// One kind of statement.
struct Rule {
  void (*apply)(Builder&);
  std::string_view op;
  // "$0" stands for the first value that it reads, "#0" for its first word, and "<a|b>" for a or b.
  std::string_view text;
  Dtypes takes = kAnyDtype;
  Yields yields = Yields::kSame;
  double growth = 1;
  bool has_gradient = true;
  Family family = Family::kPointwise;
};

// The rule does not fit the values that it drew. The generator goes back, and tries again.
struct Unfit : std::exception {};
void require(bool condition);

// What fills a rule's text.
struct Arguments {
  std::vector<int> reads;
  std::vector<std::string> words;
};

class Builder {
 public:
  explicit Builder(std::int64_t number);

  // Throws Unfit, and is then in no state to go on. `attempt` makes a copy of it draw something else.
  void apply(const Rule& rule, bool follows_latest, int attempt);
  [[nodiscard]] int statements() const { return static_cast<int>(program_.statements.size()); }
  [[nodiscard]] Program finish() const;

  // For rules. Each draw is a statement of its own in C++, since compilers order arguments as they like.
  [[nodiscard]] const Rule& rule() const { return *rule_; }
  [[nodiscard]] bool is_training() const { return program_.is_training; }
  [[nodiscard]] Type type(int id) const { return program_.values[id].type; }
  [[nodiscard]] double reach(int id) const { return memories_[facts_[id].memory].reach; }
  [[nodiscard]] bool share_memory(int one, int other) const {
    return facts_[one].memory == facts_[other].memory;
  }
  variation::Dice& dice() { return dice_; }
  std::int64_t between(std::int64_t lowest, std::int64_t highest);
  Dtype any_dtype(Dtypes among);
  int any_axis(int id);

  // A value of a dtype that the rule takes: mostly the latest, and a new input if none fits.
  int operand(int lowest_rank = 0, int highest_rank = kHighestRank);
  // One that may be written to.
  int target(int lowest_rank);
  // One that broadcasts to `shape`. A new one mostly has the dtype `usual`.
  int partner(const Shape& shape, Dtypes among, Dtype usual);
  int exactly(const Type& type);
  // New inputs that nothing else reads or writes, so that they stay within their bounds.
  int bounded(const Type& type, double low, double high, bool excludes_zero = false);
  int distinct_indices(std::int64_t count, std::int64_t below);

  // Each adds the rule's statement. `terms` is how many elements of an operand go into one of the result.
  int compute(const Arguments& arguments, const Type& operands, double terms = 1);
  int view(const Arguments& arguments, const Type& result, bool repeats_elements = false);
  void write(const Arguments& arguments, double terms = 1);
  void break_graph();
  // In training, nothing may write to it from now on.
  void freeze(int id);

 private:
  static constexpr int kHighestRank = 5;

  struct Memory {
    int owner;     // the first value that lies in it
    double reach;  // no element is larger, and if this is finite none is NaN
    bool is_writable;
  };
  struct Facts {
    int memory;
    bool is_hidden = false;
    bool repeats_elements = false;
    bool has_gradient = false;  // for certain
  };

  template <typename Test>
  std::vector<int> values_that(Test fits) const;
  int recent(const std::vector<int>& candidates);
  Shape new_shape(int lowest_rank, int highest_rank);
  int new_input(const Type& type, const variation::Domain& domain);
  int add_value(char letter, const Type& type, Facts facts);
  int add_memory(double reach, bool is_writable);
  double grown(const Arguments& arguments, Dtype dtype, double terms) const;
  void add_statement(const Arguments& arguments, int result);

  variation::Dice dice_;
  Program program_;
  std::vector<Facts> facts_;  // by value
  std::vector<Memory> memories_;
  Extent batch_;
  Dtype usual_dtype_ = Dtype::kFloat32;
  const Rule* rule_ = nullptr;
  bool follows_latest_ = false;
};

// Seeded values for an input.
Contents draw_contents(const Type& type, const variation::Domain& domain, variation::Arrangement arrangement,
                       variation::Filling filling, variation::Dice& dice);

}  // namespace assay::fuzz
