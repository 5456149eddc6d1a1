// How an expectation names a cause: by its id, or in words such as "eager native_batch_norm".
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "app/triage/causes.h"

namespace assay {

struct CausePattern {
  // Lower case; an empty one matches anything.
  std::string id;
  std::string side;
  std::string stage;
  std::string op;

  // Nothing unless the text has an id, or exactly one op.
  static std::optional<CausePattern> parse(std::string_view text);
  [[nodiscard]] bool matches(const Cause& cause) const;
};

}  // namespace assay
