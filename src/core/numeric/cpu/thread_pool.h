#pragma once

#include <cstdint>
#include <functional>

namespace assay::numeric::cpu {

// Runs task(0) to task(count - 1), in any order, on the caller and up to `threads` - 1 pooled threads. Those
// start on first use, so a process that has run no large kernel is still single-threaded. Tasks must not
// throw.
void parallel_for(std::int64_t count, int threads, const std::function<void(std::int64_t)>& task);

}  // namespace assay::numeric::cpu
