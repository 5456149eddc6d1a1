#include "core/fuzz/steering.h"

#include <algorithm>

namespace assay::fuzz {
namespace {

constexpr int kProgramsToChooseFrom = 4;

// Each op with the dtype that it reads, and with each op whose result it reads.
std::set<std::string> traits_of(const Program& program) {
  std::set<std::string> traits;
  std::map<int, std::string> makers;
  for (const Statement& statement : program.statements) {
    for (const int read : statement.reads) {
      if (makers.contains(read)) traits.insert(statement.op + " after " + makers[read]);
    }
    const auto& reads = statement.reads;
    traits.insert(statement.op +
                  (reads.empty() ? "" : " of " + torch_name(program.values[reads[0]].type.dtype)));
    makers[statement.result] = statement.op;
  }
  return traits;
}

}  // namespace

void Steering::note_run(const Program& program) {
  for (const std::string& trait : traits_of(program)) ++uses_[trait];
}

void Steering::note_cause(const Program& reduced) { causes_.push_back(traits_of(reduced)); }

double Steering::novelty(const Program& program) const {
  const Traits traits = traits_of(program);
  if (std::ranges::any_of(causes_, [&](const Traits& cause) { return std::ranges::includes(traits, cause); }))
    return 0;
  double sum = 0;
  for (const std::string& trait : traits) {
    const auto found = uses_.find(trait);
    sum += 1.0 / (1 + (found == uses_.end() ? 0 : found->second));
  }
  return sum / static_cast<double>(traits.size());
}

Program Steering::choose(const std::function<Program()>& upcoming) {
  Program best = upcoming();
  for (int i = 1; i < kProgramsToChooseFrom; ++i) {
    if (Program other = upcoming(); novelty(other) > novelty(best)) best = std::move(other);
  }
  note_run(best);
  return best;
}

}  // namespace assay::fuzz
