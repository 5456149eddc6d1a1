#include "core/judge/sampler.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/explain/explain.h"

namespace assay::judge {
namespace {

constexpr double kSamplingGrowth = 2;   // of the gaps between judged calls
constexpr double kMagnitudeGrowth = 2;  // that earns a call a judgement out of turn
constexpr int kReadersJudged = 8;

}  // namespace

bool Sampler::is_due(std::int64_t signature, std::string_view what, bool in_step) {
  const auto [entry, is_new] = alike_.try_emplace(signature);
  Alike& alike = entry->second;
  if (is_new) {
    alike.tally = &tally_[std::string(what)];
    ++alike.tally->distinct;
    // The layers of a model take turns, so that some are judged long before any one is due again.
    const double turn = std::fmod(static_cast<double>(alike_.size()) * std::numbers::phi, 1.0);
    if (!in_step) alike.stagger = std::pow(kSamplingGrowth, 1 + turn);
  }
  ++alike.tally->calls;
  const bool is_its_turn = static_cast<double>(++alike.calls) >= std::floor(alike.next);
  if (is_its_turn) alike.next = is_new ? alike.stagger : alike.next * kSamplingGrowth;
  const bool is_reader = !in_step && readers_due_ > 0;
  readers_due_ -= static_cast<int>(is_reader);
  alike.is_judged = every_call_ || is_its_turn || is_reader;
  alike.tally->judged += static_cast<int>(alike.is_judged);
  return alike.is_judged;
}

std::int64_t Sampler::number(std::int64_t signature) const { return alike_.at(signature).calls; }

bool Sampler::has_outgrown(std::int64_t signature, double magnitude) {
  Alike& alike = alike_.at(signature);
  if (!std::isfinite(magnitude)) return false;
  const bool was_skipped = !alike.is_judged;
  if (alike.calls > 1 && magnitude > kMagnitudeGrowth * alike.judged_magnitude) {
    readers_due_ = kReadersJudged;
    overrule(signature, true);
  }
  if (alike.is_judged) alike.judged_magnitude = std::max(alike.judged_magnitude, magnitude);
  return was_skipped && alike.is_judged;
}

void Sampler::overrule(std::int64_t signature, bool is_judged) {
  Alike& alike = alike_.at(signature);
  alike.tally->judged += static_cast<int>(is_judged) - static_cast<int>(alike.is_judged);
  alike.is_judged = is_judged;
}

std::string sampling_note(const std::map<std::string, Sampled>& tally) {
  Sampled all;
  for (const auto& entry : tally) all += entry.second;
  if (all.calls == 0) return "";
  if (all.judged == all.calls) return fmt::format("Sampling skipped none of {}.", counted(all.calls, "call"));
  return fmt::format(
      "Sampling chose {} of {}: the first of each of {}, then ever fewer. --every-call skips none.",
      count_label(all.judged), counted(all.calls, "call"), counted(all.distinct, "distinct call"));
}

}  // namespace assay::judge
