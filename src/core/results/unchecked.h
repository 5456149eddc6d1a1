// What a check could not judge. Any of it makes a case inconclusive.
#pragma once

#include <string>

namespace assay {

// Cause ids are made from the names of these, which must therefore never change.
enum class Reason {
  kUnstated,  // by the first release
  kNoReference,
  kOpaque,
  kOwnWitness,
  kNotStrided,
  kUndetermined,
  kOtherDraws,
  kEagerFault,
  kNotCompiled,
  kCompilerError,
  kRecompileLimit,
  kOutOfReach,
  kNoBackward,
  kAllNan,
  kNoResults,
  kUnreadable,
  kFixedBatch,
  kNotSupported,
  kSideEffects,
  kUnwatched,
  kOtherRanks,
  kCutShort,
  kHookMissing,
  kAuditFailed,
};

struct Unchecked {
  std::string check;
  std::string what;  // an op or a kind of thing, named alike in every model
  std::string why;   // the particulars of its first occurrence
  int count = 1;
  Reason reason = Reason::kUnstated;
  std::string cause;  // filled in by triage
};

}  // namespace assay
