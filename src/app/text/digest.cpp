#include "app/text/digest.h"

#include <fmt/core.h>
#include <xxhash.h>

namespace assay::text {

std::string digest(std::string_view bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

}  // namespace assay::text
