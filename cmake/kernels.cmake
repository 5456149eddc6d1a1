# How the CPU and CUDA kernels are compiled.

if(NOT DEFINED ASSAY_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  set(nvcc_found ON)
endif()
option(ASSAY_CUDA "Build the CUDA kernels" ${nvcc_found})

if(ASSAY_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Machine code for Ampere, Ada and Hopper. The driver compiles the PTX for anything newer.
    set(CMAKE_CUDA_ARCHITECTURES 80 90-real)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  # The static runtime looks for the driver on first use, so the same binary runs without one.
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # Debian 12's does not know the flag yet
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  endif()
endif()

# A static library of every source under the current folder.
function(assay_add_kernel_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(ASSAY_CUDA)
    file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS *.cu)
  endif()
  add_library(${name} STATIC ${sources} ${cuda_sources})
  target_link_libraries(${name} PRIVATE hwy::hwy)
  target_compile_definitions(${name} PRIVATE ASSAY_WITH_CUDA=$<BOOL:${ASSAY_CUDA}>)
  # Unoptimised SIMD code is too slow even for tests.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:-O2>)
  # A file of Highway kernels includes itself once for each instruction set.
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
endfunction()
