find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(assay_tests ${sources})
target_link_libraries(assay_tests PRIVATE assay_app GTest::gmock_main rapidcheck hwy::hwy)
target_include_directories(assay_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(assay_tests PRIVATE ASSAY_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
# Optimising the tests would take far longer than running them.
target_compile_options(assay_tests PRIVATE $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU,Clang>>:-O0>)
set_target_properties(assay_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME assay_tests COMMAND assay_tests)
