#pragma once

#include <string>
#include <string_view>

namespace assay::text {

// 16 hex digits that are the same on every machine. Not a cryptographic hash.
std::string digest(std::string_view bytes);

}  // namespace assay::text
