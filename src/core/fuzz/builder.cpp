#include "core/fuzz/builder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/semantics/op_table.h"
#include "core/variation/sizes.h"

namespace assay::fuzz {
namespace {

constexpr std::int64_t kMostElementsInAValue = 20'000;
constexpr std::int64_t kFewestElementsWithANaN = 16;  // in a smaller input it would spoil every result
// A prime, so that no stride hides a wrong index.
constexpr std::int64_t kMostListedNumbers = 127;

Dtype yielded(Yields yields, Dtype operands) {
  switch (yields) {
    case Yields::kFloat:
      return is_in(operands, kFloats) ? operands : Dtype::kFloat32;
    case Yields::kBool:
      return Dtype::kBool;
    case Yields::kIndex:
      return Dtype::kInt64;
    case Yields::kSum:
      return is_in(operands, kFloats) ? operands : Dtype::kInt64;
    case Yields::kSame:
      break;
  }
  return operands;
}

variation::Filling filling_for(std::string_view op, variation::Dice& dice) {
  using enum variation::Filling;
  const semantics::Row row = semantics::row_of("aten." + std::string(op));
  const bool minds_ties = row.kind == semantics::Kind::kRanking || row.takes_extreme || row.has_conventions;
  if (minds_ties && dice.one_in(3)) return kTied;
  constexpr std::array kUnusual{kTied, kTied, kTied, kTiny, kHuge, kHuge, kOneSign, kNonFinite, kNonFinite};
  return dice.one_in(2) ? kOrdinary : dice.pick(kUnusual);
}

std::string with_choices_made(std::string text, variation::Dice& dice) {
  for (auto open = text.find('<'); open != std::string::npos; open = text.find('<', open)) {
    const auto close = text.find('>', open);
    std::vector<std::string> choices(1);
    for (const char letter : text.substr(open + 1, close - open - 1)) {
      if (letter == '|') choices.emplace_back();
      if (letter != '|') choices.back() += letter;
    }
    text.replace(open, close - open + 1, dice.pick(choices));
  }
  return text;
}

}  // namespace

void require(bool condition) {
  if (!condition) throw Unfit();
}

Contents draw_contents(const Type& type, const variation::Domain& domain, variation::Arrangement arrangement,
                       variation::Filling filling, variation::Dice& dice) {
  Contents contents{.placement = variation::place(in_first_call(type.shape), arrangement, dice)};
  const std::int64_t count = std::min(contents.placement.storage, kMostListedNumbers);
  contents.numbers = variation::draw_values(domain, filling, count, dice);
  for (double& number : contents.numbers) {
    if (number == 0 && !domain.is_whole && dice.one_in(2)) number = -0.0;
  }
  return contents;
}

Builder::Builder(std::int64_t number) : dice_{static_cast<std::uint64_t>(number)} {
  program_.name.number = number;
  program_.is_training = dice_.one_in(4);
  if (dice_.one_in(7)) {
    program_.dynamic = dice_.one_in(2) ? "batch" : "all";
    const std::int64_t rows = dice_.pick(std::array{6, 10, 23});
    batch_ = {rows, rows + 1};
  }
  usual_dtype_ = any_dtype(program_.is_training || dice_.one_in(2) ? kFloats : kAnyDtype);
}

void Builder::apply(const Rule& rule, bool follows_latest, int attempt) {
  dice_ = {dice_.bits(), static_cast<std::uint64_t>(attempt)};
  rule_ = &rule;
  follows_latest_ = follows_latest;
  rule.apply(*this);
}

Program Builder::finish() const {
  Program program = program_;
  // A program whose results are all NaN shows nothing, so it also returns a float from before that.
  const auto is_float = [&](int id) { return id != kNoValue && is_in(type(id).dtype, kFloats); };
  if (std::ranges::none_of(program.outputs(),
                           [&](int id) { return is_float(id) && std::isfinite(reach(id)); })) {
    const auto first = std::ranges::find_if(program.statements, is_float, &Statement::result);
    if (first != program.statements.end()) program.values[first->result].is_returned = true;
  }
  program.is_training =
      std::ranges::any_of(program.outputs(), [&](int id) { return facts_[id].has_gradient; });
  return program;
}

std::int64_t Builder::between(std::int64_t lowest, std::int64_t highest) {
  require(lowest <= highest);
  return lowest + dice_.below(highest - lowest + 1);
}

Dtype Builder::any_dtype(Dtypes among) {
  using enum Dtype;
  constexpr std::array kByWeight{kBool,    kUInt8,   kUInt8,    kInt8,     kInt8,    kInt16,
                                 kInt32,   kInt32,   kInt64,    kInt64,    kFloat16, kFloat16,
                                 kFloat32, kFloat32, kBFloat16, kBFloat16, kFloat32, kFloat64};
  require(among != 0);
  while (true) {
    if (const Dtype dtype = dice_.pick(kByWeight); is_in(dtype, among)) return dtype;
  }
}

int Builder::any_axis(int id) { return static_cast<int>(between(0, type(id).rank() - 1)); }

template <typename Test>
std::vector<int> Builder::values_that(Test fits) const {
  std::vector<int> found;
  for (int id = 0; id < std::ssize(facts_); ++id) {
    if (!facts_[id].is_hidden && fits(id, program_.values[id].type)) found.push_back(id);
  }
  return found;
}

int Builder::recent(const std::vector<int>& candidates) {
  return follows_latest_ || !dice_.one_in(3) ? candidates.back() : dice_.pick(candidates);
}

Shape Builder::new_shape(int lowest_rank, int highest_rank) {
  const int rank = std::clamp(dice_.pick(std::array{1, 1, 2, 2, 2, 2, 3, 3, 4}), lowest_rank, highest_rank);
  Shape shape(rank);
  const Extent square{between(2, 9)};
  const bool is_square = dice_.one_in(4);  // which hides a swapped axis from every test of shapes
  for (Extent& extent : shape)
    extent = is_square ? square : Extent{dice_.pick(std::array{1, 2, 3, 4, 4, 5, 8})};
  if (rank > 0 && !is_square && !dice_.one_in(4)) {
    const std::int64_t axis = dice_.one_in(2) ? rank - 1 : dice_.below(rank);
    shape[axis] = {variation::draw_extent(dice_.one_in(8) ? 4100 : 70, dice_)};
  }
  if (rank > 0 && batch_.varies()) shape[0] = batch_;
  return shape;
}

int Builder::operand(int lowest_rank, int highest_rank) {
  const auto fitting = values_that([&](int /*id*/, const Type& type) {
    return is_in(type.dtype, rule_->takes) && type.rank() >= lowest_rank && type.rank() <= highest_rank;
  });
  if (!fitting.empty()) return recent(fitting);
  // Most of a program should hang together.
  require(facts_.empty() || dice_.one_in(4));
  const Dtype dtype = is_in(usual_dtype_, rule_->takes) ? usual_dtype_ : any_dtype(rule_->takes);
  return new_input({dtype, new_shape(lowest_rank, highest_rank)}, domain_of(dtype));
}

int Builder::target(int lowest_rank) {
  if (facts_.empty()) operand(lowest_rank);
  const auto fitting = values_that([&](int id, const Type& type) {
    const bool is_writable = memories_[facts_[id].memory].is_writable && !facts_[id].repeats_elements;
    return is_writable && is_in(type.dtype, rule_->takes) && type.rank() >= lowest_rank;
  });
  require(!fitting.empty());
  // Writing to what an earlier statement has read tests the order of the two.
  return dice_.one_in(2) ? recent(fitting) : dice_.pick(fitting);
}

int Builder::partner(const Shape& shape, Dtypes among, Dtype usual) {
  const auto fitting = values_that([&](int /*id*/, const Type& type) {
    return is_in(type.dtype, among) && broadcast(type.shape, shape) == shape;
  });
  if (!fitting.empty() && dice_.one_in(fitting.size() > 1 ? 2 : 5)) return dice_.pick(fitting);
  Shape own = shape;
  if (dice_.one_in(4)) own.erase(own.begin(), own.begin() + between(0, std::ssize(own)));
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    const bool cannot_be_given = own[axis].varies() && (axis > 0 || own[axis] != batch_);
    if (cannot_be_given || dice_.one_in(6)) own[axis] = {1};
  }
  const Dtype dtype = is_in(usual, among) && !dice_.one_in(3) ? usual : any_dtype(among);
  return new_input({dtype, own}, domain_of(dtype));
}

int Builder::exactly(const Type& type) {
  const auto fitting = values_that([&](int /*id*/, const Type& other) { return other == type; });
  return fitting.empty() || dice_.one_in(3) ? new_input(type, domain_of(type.dtype)) : dice_.pick(fitting);
}

int Builder::bounded(const Type& type, double low, double high, bool excludes_zero) {
  variation::Domain domain = domain_of(type.dtype);
  domain.low = std::max(low, domain.lowest);
  domain.high = high;
  domain.excludes_zero = excludes_zero;
  const int id = new_input(type, domain);
  facts_[id].is_hidden = true;
  return id;
}

int Builder::distinct_indices(std::int64_t count, std::int64_t below) {
  require(count <= kMostListedNumbers);
  const int id = bounded({Dtype::kInt64, {{count}}}, 0, static_cast<double>(below));
  std::vector<double> indices(below);
  std::iota(indices.begin(), indices.end(), 0);
  dice_.shuffle(indices);
  indices.resize(count);
  program_.values[id].contents = {variation::place({count}, variation::Arrangement::kContiguous, dice_),
                                  indices};
  return id;
}

int Builder::new_input(const Type& type, const variation::Domain& domain) {
  // A second call adds a row to each input that is as long as the batch, and changes nothing else.
  for (int axis = 0; axis < type.rank() && batch_.varies(); ++axis) {
    const Extent extent = type.shape[axis];
    require(axis == 0 && extent.first == batch_.first ? extent == batch_ : !extent.varies());
  }
  require(element_count(type.shape).second <= kMostElementsInAValue);
  const auto arrangement =
      dice_.one_in(2) ? variation::Arrangement::kContiguous : variation::draw_arrangement(true, dice_);
  auto filling = filling_for(rule_->op, dice_);
  if (filling == variation::Filling::kNonFinite && element_count(type.shape).first < kFewestElementsWithANaN)
    filling = variation::Filling::kOrdinary;
  Contents contents = draw_contents(type, domain, arrangement, filling, dice_);
  double reach = 1;
  for (const double number : contents.numbers)
    reach = std::isnan(number) ? kAnyGrowth : std::max(reach, std::abs(number));
  const int id =
      add_value('x', type,
                {.memory = add_memory(reach, !is_training()),
                 .repeats_elements = contents.placement.arrangement == variation::Arrangement::kExpanded,
                 .has_gradient = is_training() && is_in(type.dtype, kFloats)});
  program_.values[id].contents = std::move(contents);
  return id;
}

int Builder::add_value(char letter, const Type& type, Facts facts) {
  require(type.rank() <= kHighestRank && element_count(type.shape).second <= kMostElementsInAValue);
  require(std::ranges::all_of(type.shape, [](Extent extent) { return extent.first > 0; }));
  // PyTorch treats an axis of length one differently, so an axis must have it in both calls or in neither.
  require(
      std::ranges::none_of(type.shape, [](Extent extent) { return extent.varies() && extent.first == 1; }));
  const auto id = static_cast<int>(facts_.size());
  program_.values.push_back(
      {.name = letter + std::to_string(id), .type = type, .is_returned = dice_.one_in(6)});
  facts_.push_back(facts);
  return id;
}

int Builder::add_memory(double reach, bool is_writable) {
  memories_.push_back({static_cast<int>(facts_.size()), reach, is_writable});
  return static_cast<int>(memories_.size()) - 1;
}

double Builder::grown(const Arguments& arguments, Dtype dtype, double terms) const {
  double largest = 1;
  double product = 1;
  for (const int read : arguments.reads) {
    largest = std::max(largest, reach(read));
    product *= reach(read);
  }
  if (rule_->yields == Yields::kIndex) return terms;
  const double bound = terms * (rule_->growth == kProductOfOperands ? product : rule_->growth * largest);
  const variation::Domain domain = domain_of(dtype);
  if (bound <= domain.largest) return bound;
  // Where a float only may overflow, rounding decides whether it does, and no result could be judged.
  require(domain.is_whole || std::isinf(bound));
  // Narrower integers wrap around, but in C++ an overflow of these is undefined.
  require(dtype != Dtype::kInt32 && dtype != Dtype::kInt64);
  return domain.is_whole ? std::max(domain.largest, -domain.lowest) : kAnyGrowth;
}

int Builder::compute(const Arguments& arguments, const Type& operands, double terms) {
  const Type result{yielded(rule_->yields, operands.dtype), operands.shape};
  const bool is_float = is_in(result.dtype, kFloats);
  const bool is_constant = rule_->family == Family::kConstant;
  require(rule_->has_gradient || !is_training() || !is_float);
  const double bound = is_constant ? rule_->growth * terms : grown(arguments, result.dtype, terms);
  const bool has_gradient = is_float && !is_constant && std::ranges::any_of(arguments.reads, [&](int id) {
                              return facts_[id].has_gradient;
                            });
  // The backward pass of most ops needs their operands or their result as they were.
  for (const int read : arguments.reads) freeze(read);
  const bool is_writable = !is_training() || is_constant || rule_->family == Family::kCopy;
  const int id =
      add_value('t', result, {.memory = add_memory(bound, is_writable), .has_gradient = has_gradient});
  add_statement(arguments, id);
  return id;
}

int Builder::view(const Arguments& arguments, const Type& result, bool repeats_elements) {
  const int base = arguments.reads.front();
  require(rule_->has_gradient || !is_training());
  Facts facts = facts_[base];
  facts.repeats_elements = facts.repeats_elements || repeats_elements;
  const int id = add_value('t', result, facts);
  add_statement(arguments, id);
  const bool may_be_given = program_.statements.size() == 1 && !is_training() && !batch_.varies();
  program_.statements.back().is_in_builder = may_be_given && dice_.one_in(4);
  return id;
}

void Builder::write(const Arguments& arguments, double terms) {
  const int written = arguments.reads.front();
  require(rule_->has_gradient || !is_training());
  Memory& memory = memories_[facts_[written].memory];
  memory.reach = std::max(memory.reach, grown(arguments, type(written).dtype, terms));
  program_.values[memory.owner].is_returned = true;
  for (const int read : arguments.reads) freeze(read);
  add_statement(arguments, kNoValue);
}

void Builder::break_graph() {
  require(!program_.statements.empty());
  // Autograd refuses a write to a view that a compiled graph has returned.
  for (int id = 0; id < std::ssize(facts_); ++id) freeze(id);
  add_statement({}, kNoValue);
}

void Builder::freeze(int id) {
  if (is_training()) memories_[facts_[id].memory].is_writable = false;
}

void Builder::add_statement(const Arguments& arguments, int result) {
  std::string text = result == kNoValue ? "" : program_.values[result].name + " = ";
  const std::string pattern = with_choices_made(std::string(rule_->text), dice_);
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '$') {
      text += program_.values[arguments.reads.at(pattern[++at] - '0')].name;
    } else if (pattern[at] == '#') {
      text += arguments.words.at(pattern[++at] - '0');
    } else {
      text += pattern[at];
    }
  }
  program_.statements.push_back({.number = statements(),
                                 .family = rule_->family,
                                 .op = std::string(rule_->op),
                                 .text = text,
                                 .reads = arguments.reads,
                                 .result = result});
}

}  // namespace assay::fuzz
