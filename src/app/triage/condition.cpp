// A condition is chosen by description length. Saying which calls are bad takes some bits with no condition;
// with one, it takes the bits of its traits, and those to pick the bad calls out of the calls that meet it.
// The shortest description wins, so a condition that the evidence does not pay for is never stated.
#include "app/triage/condition.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <set>
#include <vector>

#include "app/formats/statuses.h"
#include "app/triage/traits.h"
#include "core/explain/explain.h"

namespace assay {
namespace {

constexpr std::size_t kMostTraits = 3;
constexpr std::size_t kMostRivals = 3;

// One bit for each sound call.
using CallSet = std::vector<std::uint64_t>;

struct Conjunction {
  std::vector<std::size_t> traits;
  CallSet sound;  // that meet it
  double trait_bits = 0;
};

std::int64_t members(const CallSet& set) {
  std::int64_t count = 0;
  for (const std::uint64_t word : set) count += std::popcount(word);
  return count;
}

CallSet calls_that(std::span<const Call> calls, const std::function<bool(const Call&)>& hold) {
  CallSet set((calls.size() + 63) / 64);
  for (std::size_t i = 0; i < calls.size(); ++i)
    set[i / 64] |= static_cast<std::uint64_t>(hold(calls[i])) << (i % 64);
  return set;
}

class ConditionSearch {
 public:
  ConditionSearch(std::span<const Call> bad, std::span<const Call> sound)
      : bad_(std::ssize(bad)), sound_(std::ssize(sound)) {
    std::vector<Trait> traits = shared_traits(bad);
    std::ranges::stable_sort(traits, {}, &Trait::bits);
    for (Trait& trait : traits) {
      CallSet set = calls_that(sound, trait.holds);
      if (members(set) == sound_) continue;
      traits_.push_back(std::move(trait));
      sets_.push_back(std::move(set));
    }
    everything_.sound = calls_that(sound, [](const Call&) { return true; });
    best_ = everything_;
    best_bits_ = total_bits(best_);
    extend(everything_);
  }

  [[nodiscard]] Condition condition() const {
    if (best_.traits.empty()) return {};
    std::string support = fmt::format("Counting distinct inputs, it holds for {} of {} and {} of {}.",
                                      count_label(bad_), counted(bad_, "bad call"),
                                      count_label(members(best_.sound)), counted(sound_, "sound call"));
    if (const auto others = rivals(); !others.empty()) {
      support += fmt::format(" Equally good fits: {}.", fmt::join(others, "; "));
    }
    return {words(), support};
  }

 private:
  // log2 of the number of ways to pick the bad calls from those that meet the condition. A few sound ones
  // are free, since a fault can strike and change nothing, as when it swaps two zeros.
  [[nodiscard]] double total_bits(const Conjunction& conjunction) const {
    const auto bad = static_cast<double>(bad_);
    const double sound =
        std::max(0.0, static_cast<double>(members(conjunction.sound)) - std::floor(bad / 10));
    return conjunction.trait_bits +
           (std::lgamma(bad + sound + 1) - std::lgamma(bad + 1) - std::lgamma(sound + 1)) / std::numbers::ln2;
  }

  // A size that leaves many sound calls on the bad side is a bystander, however much it narrows them down.
  [[nodiscard]] bool is_convincing(const Conjunction& conjunction) const {
    const auto is_size = [&](std::size_t trait) { return traits_[trait].kind == Trait::Kind::kSize; };
    return std::ranges::none_of(conjunction.traits, is_size) || members(conjunction.sound) * 3 <= bad_;
  }

  [[nodiscard]] Conjunction with(Conjunction conjunction, std::size_t trait) const {
    conjunction.traits.push_back(trait);
    conjunction.trait_bits += traits_[trait].bits;
    std::ranges::transform(conjunction.sound, sets_[trait], conjunction.sound.begin(), std::bit_and());
    return conjunction;
  }

  void extend(const Conjunction& base) {  // NOLINT(misc-no-recursion): at most kMostTraits deep
    for (std::size_t trait = base.traits.empty() ? 0 : base.traits.back() + 1; trait < traits_.size();
         ++trait) {
      if (base.trait_bits + traits_[trait].bits >= best_bits_) break;  // the traits are sorted by cost
      const Conjunction next = with(base, trait);
      if (next.sound == base.sound) continue;
      if (const double bits = total_bits(next); bits < best_bits_ && is_convincing(next)) {
        best_ = next;
        best_bits_ = bits;
      }
      if (next.traits.size() < kMostTraits) extend(next);
    }
  }

  // The traits that could stand in for the costliest one chosen.
  [[nodiscard]] std::vector<std::string> rivals() const {
    Conjunction rest = everything_;
    for (const std::size_t trait : std::span(best_.traits).first(best_.traits.size() - 1))
      rest = with(rest, trait);
    std::vector<std::string> found;
    for (std::size_t trait = 0; trait < traits_.size() && found.size() < kMostRivals; ++trait) {
      if (trait != best_.traits.back() && with(rest, trait).sound == best_.sound)
        found.push_back(traits_[trait].words);
    }
    return found;
  }

  [[nodiscard]] std::string words() const {
    std::vector<std::string> parts;
    std::vector<std::string> clauses;
    for (const std::size_t trait : best_.traits) {
      (traits_[trait].kind == Trait::Kind::kScope ? parts : clauses).push_back(traits_[trait].words);
    }
    if (!clauses.empty()) parts.push_back("when " + in_words(clauses));
    return fmt::format("{}", fmt::join(parts, " "));
  }

  std::int64_t bad_;
  std::int64_t sound_;
  std::vector<Trait> traits_;
  std::vector<CallSet> sets_;  // for each trait
  Conjunction everything_;
  Conjunction best_;
  double best_bits_ = 0;
};

}  // namespace

Condition separate_calls(std::span<const Call> bad, std::span<const Call> sound) {
  if (bad.empty() || sound.empty()) return {};
  return ConditionSearch(bad, sound).condition();
}

Condition separate_cases(std::span<const CaseResult> results, std::span<const std::size_t> cases) {
  std::set<std::string_view> models;
  std::set<std::string> dtypes;
  std::set<std::string> modes;
  for (const std::size_t index : cases) {
    models.insert(results[index].key.model);
    dtypes.insert(shown_dtype(results[index]));
    modes.insert(results[index].key.mode);
  }
  bool other_dtype_passes = false;
  bool other_mode_passes = false;
  for (const CaseResult& result : results) {
    if (!models.contains(result.key.model) || !is_passing(result.status)) continue;
    const bool same_dtype = dtypes.contains(shown_dtype(result));
    const bool same_mode = modes.contains(result.key.mode);
    other_dtype_passes |= same_mode && !same_dtype;
    other_mode_passes |= same_dtype && !same_mode;
  }
  std::vector<std::string> parts;
  if (other_dtype_passes) parts.push_back(in_words(std::vector(dtypes.begin(), dtypes.end())));
  if (other_mode_passes) parts.push_back(in_words(std::vector(modes.begin(), modes.end())));
  if (parts.empty()) return {};
  return {fmt::format("in {}", fmt::join(parts, " ")), "No other scenario of the same models shows it."};
}

}  // namespace assay
