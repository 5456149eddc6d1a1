// How the store's indexes and error maps are written. A large run is read from them by the million, which
// JSON is too slow for, so these are plain delimited text. Decoding never throws: what is malformed reads as
// zero or empty.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "app/store/call_summaries.h"

namespace assay {

// A call's check, direction, outcome and inputs.
std::string encode_signature(const Call& call);
Call decode_signature(std::string_view text);

std::string encode_cells(std::span<const int> cells);
std::vector<int> decode_cells(std::string_view text);

std::string encode_op_peaks(std::span<const OpPeak> peaks);
std::vector<OpPeak> decode_op_peaks(std::string_view text);

std::string encode_profiles(std::span<const ScoreProfile> profiles);
std::vector<ScoreProfile> decode_profiles(std::string_view text);

}  // namespace assay
