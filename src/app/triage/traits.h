// The things that can be said of a call, from which a cause's condition is built.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/results/case_result.h"

namespace assay {

struct Trait {
  enum class Kind {
    kScope,   // reads "in bfloat16"
    kLayout,  // reads "when the input is channels-last"
    kSize,    // reads "when H*W is odd"; there are so many of these that one may fit by chance
  };

  Kind kind = Kind::kScope;
  std::string words;  // without the "when"
  double bits = 0;    // how unlikely it is beforehand; a condition must explain more than it costs
  std::function<bool(const Call&)> holds;
};

// The traits that every one of `calls` has, of which there must be at least one.
std::vector<Trait> shared_traits(std::span<const Call> calls);

}  // namespace assay
