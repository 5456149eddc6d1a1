// Suggestions for a mistyped name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace assay::text {

// The candidate with the fewest edits from `typed`, ignoring case. Empty only when there are no candidates.
std::string nearest(std::string_view typed, const std::vector<std::string>& candidates);

// "unknown dtype 'bflaot16'; did you mean 'bfloat16'?", followed by all the valid names when they are few.
std::string unknown_name(std::string_view kind, std::string_view typed,
                         const std::vector<std::string>& valid);

}  // namespace assay::text
