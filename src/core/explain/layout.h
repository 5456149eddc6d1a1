// How a tensor lies in memory.
#pragma once

#include <string_view>

#include "core/results/finding.h"

namespace assay {

enum class MemoryLayout { kContiguous, kChannelsLast, kBroadcast, kStrided, kUnknown };

// A tensor that is both contiguous and channels-last, as one of a single pixel is, counts as contiguous.
MemoryLayout memory_layout(const TensorFacts& tensor);
// "contiguous", "channels-last", "broadcast", "strided" or "of unknown layout"
std::string_view layout_label(MemoryLayout layout);

}  // namespace assay
