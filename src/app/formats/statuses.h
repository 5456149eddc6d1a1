// What Assay's and upstream's status strings mean.
#pragma once

#include <string>
#include <string_view>

#include "core/results/case_result.h"

namespace assay {

namespace status {
inline constexpr const char* kPassDueToSkip = "pass_due_to_skip";
inline constexpr const char* kFailedToLoad = "failed to load";  // upstream's wording until 2023
}  // namespace status

// The notes of a suite's model that is skipped because it cannot be built. Stored runs hold these words.
inline constexpr const char* kNeedsCheckout = "It needs a TorchBench checkout: name one with --torchbench.";
inline constexpr const char* kNotInLibrary = "The installed model library does not have it.";
// Skipped for one of those reasons, and not because a configuration asked for it.
bool is_unasked_skip(const CaseResult& result);

// pass, and upstream's pass_due_to_skip.
bool is_passing(std::string_view status);
// Anything but passing and skipped, so a crashed, inconclusive or missing case too.
bool is_failing(std::string_view status);
// Crashed, inconclusive or never run: the case has no verdict, and no expectation excuses that.
bool lacks_verdict(std::string_view status);
// Equal, or two names for one event: Assay says OOM where upstream says eager_1st_run_OOM.
bool is_same_failure(std::string_view a, std::string_view b);

// The usual spelling of a status that Assay or upstream writes, given in any letter case; else empty.
std::string known_status(std::string_view word);

}  // namespace assay
