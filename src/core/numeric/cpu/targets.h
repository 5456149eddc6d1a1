// The instruction sets that the CPU kernels are compiled for: AVX-512, AVX2, NEON and a portable fallback.
// Include this before any Highway header.
#pragma once

// Vectors of unknown size (SVE, RVV) have no operators and cannot be members of a struct.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
