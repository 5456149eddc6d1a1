# Third-party libraries: the system's where it has them, and otherwise a pinned release built from source.

include(FetchContent)
find_package(Threads REQUIRED)

# assay_dependency(NAME GITHUB_REPOSITORY TAG [SUBDIR DIR] [VERSION LEAST] [ARCHIVE TARGET FILE HEADER])
#
# ARCHIVE tries the static library FILE first, and imports it as TARGET. That keeps the library out of the
# wheel's list of shared ones, and covers those that Debian ships without a CMake package.
function(assay_dependency name repository tag)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "SUBDIR;VERSION" "ARCHIVE")
  if(arg_ARCHIVE)
    list(POP_FRONT arg_ARCHIVE target file header)
    find_library(${name}_ARCHIVE ${CMAKE_STATIC_LIBRARY_PREFIX}${file}${CMAKE_STATIC_LIBRARY_SUFFIX})
    find_path(${name}_HEADERS ${header})
    if(${name}_ARCHIVE AND ${name}_HEADERS)
      add_library(${target} STATIC IMPORTED GLOBAL)
      set_target_properties(${target} PROPERTIES
        IMPORTED_LOCATION ${${name}_ARCHIVE} INTERFACE_INCLUDE_DIRECTORIES ${${name}_HEADERS})
      return()
    endif()
  endif()
  set(CMAKE_UNITY_BUILD OFF)
  set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  foreach(option BUILD_SHARED_LIBS BUILD_TESTING HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_TESTS
      RE2_BUILD_TESTING SQLITECPP_RUN_CPPCHECK SQLITECPP_RUN_CPPLINT XXHASH_BUILD_XXHSUM YAML_CPP_BUILD_TOOLS)
    set(${option} OFF)
  endforeach()
  if(NOT arg_SUBDIR)
    set(arg_SUBDIR .)
  endif()
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag}
    GIT_SHALLOW ON GIT_SUBMODULES "" SOURCE_SUBDIR ${arg_SUBDIR} SYSTEM FIND_PACKAGE_ARGS ${arg_VERSION} GLOBAL)
  FetchContent_MakeAvailable(${name})
endfunction()

# The core library's.
assay_dependency(fmt fmtlib/fmt 9.1.0 VERSION 9)
assay_dependency(nlohmann_json nlohmann/json v3.11.2 VERSION 3.11)
assay_dependency(hwy google/highway 1.0.3)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

# The executable's.
assay_dependency(CLI11 CLIUtils/CLI11 v2.1.2 VERSION 2.1)
assay_dependency(yaml-cpp jbeder/yaml-cpp 0.8.0 ARCHIVE yaml-cpp::yaml-cpp yaml-cpp yaml-cpp/yaml.h)
assay_dependency(pugixml zeux/pugixml v1.13 ARCHIVE pugixml::pugixml pugixml pugixml.hpp)
assay_dependency(libuv libuv/libuv v1.44.2 ARCHIVE uv_a uv_a uv.h)
assay_dependency(xxHash Cyan4973/xxHash v0.8.1 SUBDIR cmake_unofficial ARCHIVE xxHash::xxhash xxhash xxhash.h)

find_library(SQLite3_LIBRARY NAMES libsqlite3.a sqlite3)
assay_dependency(SQLiteCpp SRombauts/SQLiteCpp 3.2.1)

# Since 2023 RE2 needs Abseil, and only its own CMake package knows which parts.
find_package(re2 CONFIG QUIET)
if(NOT re2_FOUND)
  assay_dependency(re2 google/re2 2022-06-01 ARCHIVE re2::re2 re2 re2/re2.h)
endif()

# One header, which Debian keeps in a folder that its repository lacks.
find_path(mustache_HEADERS kainjow/mustache.hpp)
if(NOT mustache_HEADERS)
  set(mustache_HEADERS ${FETCHCONTENT_BASE_DIR}/mustache)
  FetchContent_Declare(mustache GIT_REPOSITORY https://github.com/kainjow/Mustache.git GIT_TAG v4.1
    SOURCE_DIR ${mustache_HEADERS}/kainjow SOURCE_SUBDIR nothing-to-build)
  FetchContent_MakeAvailable(mustache)
endif()

add_library(assay_app_dependencies INTERFACE)
target_include_directories(assay_app_dependencies SYSTEM INTERFACE ${mustache_HEADERS})
target_link_libraries(assay_app_dependencies INTERFACE
  CLI11::CLI11 yaml-cpp::yaml-cpp pugixml::pugixml SQLiteCpp uv_a re2::re2 xxHash::xxhash ${CMAKE_DL_LIBS})
