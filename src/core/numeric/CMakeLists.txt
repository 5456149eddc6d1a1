file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(assay_numeric STATIC ${sources})
target_include_directories(assay_numeric PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(assay_numeric PUBLIC fmt::fmt PRIVATE hwy::hwy Threads::Threads)
target_compile_definitions(assay_numeric PRIVATE ASSAY_WITH_CUDA=0)

# Unoptimised SIMD code is too slow even for tests. Highway's files include themselves, so no unity build.
target_compile_options(assay_numeric PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:-O2>)
set_target_properties(assay_numeric PROPERTIES UNITY_BUILD OFF)
