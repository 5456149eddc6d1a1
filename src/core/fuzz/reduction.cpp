#include "core/fuzz/reduction.h"

namespace assay::fuzz {

Reduction::Reduction(const Program& program)
    : smallest_(program.name), statements_(program.statements.size() + program.name.dropped.size()) {
  // The last come first, since those after the fault can all go.
  for (const Statement& statement : program.statements) untried_.insert(untried_.begin(), statement.number);
}

std::vector<Name> Reduction::candidates() const {
  std::vector<Name> names;
  Name name = smallest_;
  for (const int statement : droppable_.empty() ? untried_ : droppable_) {
    if (droppable_.empty()) name = smallest_;
    name.dropped.insert(statement);
    if (name.dropped.size() < statements_) names.push_back(name);
  }
  return names;
}

void Reduction::learn(const std::vector<bool>& fails) {
  std::size_t dropped = 0;
  if (droppable_.empty()) {
    for (std::size_t i = 0; i < fails.size(); ++i) {
      if (fails[i]) droppable_.push_back(untried_[i]);
    }
    untried_.clear();
    dropped = droppable_.empty() ? 0 : 1;
    smallest_.dropped.insert(droppable_.begin(), droppable_.begin() + static_cast<int>(dropped));
    droppable_.erase(droppable_.begin(), droppable_.begin() + static_cast<int>(dropped));
    return;
  }
  for (std::size_t i = 0; i < fails.size(); ++i) {
    if (fails[i]) dropped = i + 1;
  }
  const auto needed = droppable_.begin() + static_cast<int>(dropped);
  smallest_.dropped.insert(droppable_.begin(), needed);
  if (needed != droppable_.end()) untried_.assign(needed + 1, droppable_.end());
  droppable_.clear();
}

}  // namespace assay::fuzz
