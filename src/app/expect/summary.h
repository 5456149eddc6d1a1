// A gate as text.
#pragma once

#include <string>

#include "app/expect/gate.h"

namespace assay {

// The "Summary for ..." block of Intel's check_expected.py, once for each suite, dtype and mode.
std::string upstream_summary(const Gate& gate);

// The count of each standing, then the cases that need attention.
std::string gate_summary(const Gate& gate);

}  // namespace assay
