#include "app/run/lost_samples.h"

#include <fmt/core.h>
#include <re2/re2.h>

namespace assay::run {
namespace {

constexpr std::size_t kMostLostSamples = 16;

}  // namespace

std::optional<std::int64_t> sample_in(const std::string& phase) {
  static const RE2 kSamplePhase(R"(sample (\d+))");
  std::int64_t number = 0;
  return RE2::FullMatch(phase, kSamplePhase, &number) ? std::optional(number) : std::nullopt;
}

bool LostSamples::add(std::int64_t sample, const CaseResult& ended) {
  if (numbers_.size() == kMostLostSamples) return false;
  numbers_.push_back(sample);
  ends_.push_back(ended);
  return true;
}

CaseResult LostSamples::added_to(CaseResult rest) const {
  if (ends_.empty() || rest.status == status::kNotRun) return rest;
  if (!rest.error.empty()) rest.notes.push_back(rest.error);
  for (std::size_t i = 0; i < ends_.size(); ++i) {
    rest.seconds += ends_[i].seconds;
    rest.notes.push_back(fmt::format("{}; --sample {} runs it alone.", ends_[i].error, numbers_[i]));
  }
  rest.counters["samples_lost"] = std::ssize(ends_);
  rest.error = ends_.front().error;
  if (rest.status != status::kFailAccuracy) rest.status = ends_.front().status;
  return rest;
}

}  // namespace assay::run
