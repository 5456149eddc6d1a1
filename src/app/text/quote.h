// Text as words of a POSIX shell.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace assay::text {

// Quotes only where the shell would otherwise change the word.
std::string shell_quote(std::string_view word);

// A command line that can be pasted.
std::string shell_join(const std::vector<std::string>& words);

}  // namespace assay::text
