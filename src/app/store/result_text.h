// How a case's result is written in its row.
#pragma once

#include <string>
#include <string_view>

#include "core/results/case_result.h"

namespace assay {

// Without the key and the calls, which are stored beside it.
std::string encode_result(const CaseResult& result);
CaseResult decode_result(std::string_view text);

}  // namespace assay
