cmake_minimum_required(VERSION 3.25)
project(assay VERSION 0.1.0 LANGUAGES CXX)

option(ASSAY_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:-Wall$<SEMICOLON>-Wextra$<SEMICOLON>-Wno-missing-field-initializers>)

# -O3 takes longer to compile and gains nothing here.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)

include(cmake/dependencies.cmake)
include(cmake/kernels.cmake)

add_subdirectory(src/core)
add_subdirectory(src/app)
add_subdirectory(src/binding)
if(SKBUILD)
  include(cmake/wheel.cmake)
endif()
if(ASSAY_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
endif()
