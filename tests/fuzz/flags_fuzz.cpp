#include "app/formats/text_file.h"
#include "app/upstream/invocation.h"
#include "fuzz.h"

void parse(const std::string& bytes) {
  const auto pieces = assay::split_on(bytes, " ");
  std::vector<std::string> words(pieces.begin(), pieces.end());
  if (!bytes.starts_with('-')) words = assay::upstream::expand_wrapper_call(words).flags;
  assay::upstream::scenario_of(assay::upstream::Flags::parse(words));
}
