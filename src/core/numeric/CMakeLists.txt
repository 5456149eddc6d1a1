assay_add_kernel_library(assay_numeric)
target_include_directories(assay_numeric PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(assay_numeric PUBLIC fmt::fmt PRIVATE Threads::Threads)
