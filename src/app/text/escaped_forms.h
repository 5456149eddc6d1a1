// The ways in which programs print a string.
#pragma once

#include <set>
#include <string>

namespace assay::text {

// `text` itself, and what stands between the quotes when it is written as JSON, as Python's repr of a str or
// of bytes, or for a shell or a URL. Each may be applied to another's result, as in the repr of some JSON.
std::set<std::string> escaped_forms(const std::string& text);

}  // namespace assay::text
