// How a case's result is written in its row.
#pragma once

#include <string>
#include <string_view>

#include "core/results/json.h"

namespace assay {

// On one line, with invalid UTF-8 replaced.
std::string encode_json(const Json& json);

// Without the key and the calls, which are stored beside it.
std::string encode_result(const CaseResult& result);
CaseResult decode_result(std::string_view text);

}  // namespace assay
