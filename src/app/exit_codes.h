#pragma once

namespace assay {

inline constexpr int kExitAsExpected = 0;
inline constexpr int kExitUnexpectedFailure = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitInterrupted = 130;

}  // namespace assay
