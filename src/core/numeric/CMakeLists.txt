file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(assay_numeric STATIC ${sources})
target_include_directories(assay_numeric PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(assay_numeric PUBLIC fmt::fmt PRIVATE hwy::hwy Threads::Threads)
