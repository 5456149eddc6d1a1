# Shared by the executable and the Python extension.
add_subdirectory(numeric)

file(GLOB sources CONFIGURE_DEPENDS results/*.cpp judge/*.cpp explain/*.cpp)
add_library(assay_core STATIC ${sources})
target_link_libraries(assay_core PUBLIC assay_numeric nlohmann_json::nlohmann_json)
