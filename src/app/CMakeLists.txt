# Every folder here is one component of the executable.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "_posix\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "_windows\\.cpp$")
endif()
add_library(assay_app STATIC ${sources})
target_link_libraries(assay_app PUBLIC assay_core assay_app_dependencies)
target_compile_definitions(assay_app PUBLIC ASSAY_VERSION="${PROJECT_VERSION}")

# Templates, styles and lists under any resources/ folder are compiled in: "report/resources/page.html"
# becomes "resources/page.html.inc", a byte list to #include between braces.
file(GLOB resources CONFIGURE_DEPENDS */resources/*)
foreach(resource IN LISTS resources)
  cmake_path(GET resource FILENAME name)
  file(READ ${resource} bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  file(CONFIGURE OUTPUT resources/${name}.inc CONTENT "${bytes}\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${resource})
endforeach()
target_include_directories(assay_app PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(assay main.cpp)
target_link_libraries(assay PRIVATE assay_app)
set_target_properties(assay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
