# Shared by the executable and the Python extension.
add_subdirectory(numeric)
add_subdirectory(upstream_rule)

file(GLOB sources CONFIGURE_DEPENDS results/*.cpp semantics/*.cpp judge/*.cpp explain/*.cpp repro/*.cpp
  slabs/*.cpp variation/*.cpp fuzz/*.cpp)
add_library(assay_core STATIC ${sources})
target_link_libraries(assay_core PUBLIC assay_numeric assay_upstream_rule nlohmann_json::nlohmann_json)
