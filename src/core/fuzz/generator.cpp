#include "core/fuzz/generator.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/fuzz/rules.h"
#include "core/user_error.h"

namespace assay::fuzz {
namespace {

using enum Family;

constexpr int kAttemptsAtARule = 12;

const Rules& all_rules() {
  static const Rules kAll = [] {
    Rules all;
    for (const Rules& table :
         {pointwise_rules(), view_rules(), axis_rules(), index_rules(), layer_rules(), effect_rules()})
      all.insert(all.end(), table.begin(), table.end());
    return all;
  }();
  return kAll;
}

const Rule& any_rule_of(Family family, variation::Dice& dice) {
  while (true) {
    const Rule& rule = all_rules()[dice.below(std::ssize(all_rules()))];
    if (rule.family == family) return rule;
  }
}

// Each statement of a chain reads the one before. The longer ones are where compilers fold, fuse and reuse.
std::vector<Family> draw_chain(variation::Dice& dice) {
  static const std::vector<std::vector<Family>> kChains{{kConstant, kPointwise},
                                                        {kConstant, kAlongAxis},
                                                        {kConstant, kReduction},
                                                        {kConstant, kScatter},
                                                        {kCast, kCast},
                                                        {kCast, kPointwise, kCast},
                                                        {kView, kView},
                                                        {kView, kReduction},
                                                        {kView, kPointwise, kReduction},
                                                        {kReduction, kPointwise},
                                                        {kPointwise, kPointwise},
                                                        {kPointwise, kReduction, kReduction},
                                                        {kJoin, kView},
                                                        {kJoin, kPointwise, kReduction},
                                                        {kView, kJoin},
                                                        {kProduct, kPointwise},
                                                        {kLayer, kPointwise},
                                                        {kCopy, kWrite},
                                                        {kCopy, kView, kWrite},
                                                        {kView, kWrite},
                                                        {kView, kCopy, kWrite},
                                                        {kView, kScatter},
                                                        {kScatter, kWrite},
                                                        {kAlongAxis, kWrite},
                                                        {kGather, kPointwise, kWrite},
                                                        {kView, kWrite, kReduction}};
  constexpr std::array kByWeight{kPointwise, kPointwise, kPointwise, kPointwise, kPointwise,
                                 kPointwise, kPointwise, kCast,      kView,      kView,
                                 kView,      kReduction, kReduction, kAlongAxis, kJoin,
                                 kGather,    kScatter,   kLayer,     kWrite,     kWrite};
  if (dice.one_in(30)) return {kControl};
  return dice.one_in(3) ? dice.pick(kChains) : std::vector{dice.pick(kByWeight)};
}

void try_to_apply(Builder& builder, bool follows_latest, const auto& next_rule) {
  for (int attempt = 0; attempt < kAttemptsAtARule; ++attempt) {
    try {
      Builder grown = builder;
      grown.apply(next_rule(), follows_latest, attempt);
      builder = std::move(grown);
      return;
    } catch (const Unfit&) {
      continue;
    }
  }
}

Program whole_program(std::int64_t number) {
  Builder builder(number);
  variation::Dice dice{static_cast<std::uint64_t>(number), 1};
  const std::int64_t length = 3 + dice.below(6);
  // Consecutive numbers take each rule in turn, so that a short run meets them all.
  const Rule& own = all_rules()[number % std::ssize(all_rules())];
  const std::int64_t own_place = dice.below(2);
  for (int round = 0; builder.statements() < length; ++round) {
    if (round == own_place) try_to_apply(builder, true, [&]() -> const Rule& { return own; });
    bool follows_latest = false;
    for (const Family family : draw_chain(dice)) {
      try_to_apply(builder, std::exchange(follows_latest, true),
                   [&]() -> const Rule& { return any_rule_of(family, dice); });
    }
  }
  return builder.finish();
}

}  // namespace

Program generate(const Name& name) {
  Program program = whole_program(name.number);
  const auto count = std::ssize(program.statements);
  if (!name.dropped.empty() && (*name.dropped.rbegin() >= count || std::ssize(name.dropped) == count)) {
    throw UserError(
        fmt::format("there is no program {}: program {} has the statements 0 to {}, and one must stay",
                    name.text(), name.number, count - 1));
  }
  program.name = name;
  for (const int dropped : name.dropped) {
    const int result = program.statements[dropped].result;
    if (result == kNoValue) continue;
    Value& value = program.values[result];
    variation::Dice dice{static_cast<std::uint64_t>(name.number), static_cast<std::uint64_t>(result)};
    value.contents = draw_contents(value.type, domain_of(value.type.dtype),
                                   variation::Arrangement::kContiguous, variation::Filling::kOrdinary, dice);
  }
  std::erase_if(program.statements, [&](const Statement& one) { return name.dropped.contains(one.number); });
  const auto inputs = program.inputs();
  if (inputs.empty() || !element_count(program.values[inputs.front()].type.shape).varies())
    program.dynamic.clear();
  return program;
}

CaseRequest case_of(const Program& program, CaseRequest base) {
  base.key = {kFuzzSuite, program.name.text(), kDtypeAsBuilt, program.is_training ? "training" : "inference",
              base.key.device};
  base.settings.seed = 0;
  base.settings.dynamic = program.dynamic;
  return base;
}

}  // namespace assay::fuzz
