// Marks the functions that the CPU and the CUDA kernels share.
#pragma once

#ifdef __CUDACC__
#define ASSAY_PORTABLE __host__ __device__ __forceinline__
#else
#define ASSAY_PORTABLE inline
#endif
