# What goes into the wheel beside python/assay. Paths are relative to site-packages.

# Installs a target, and in `libraries` the shared ones it needs beyond the C and C++ runtimes.
function(assay_install target destination libraries path_to_libraries)
  install(TARGETS ${target} COMPONENT wheel DESTINATION ${destination})
  if(NOT LINUX)
    return()
  endif()
  # RPATH, unlike RUNPATH, also serves the libraries' own dependencies and outranks LD_LIBRARY_PATH.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${path_to_libraries}")
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags LINKER:--exclude-libs,ALL)
  install(CODE "
    file(GET_RUNTIME_DEPENDENCIES MODULES \"$<TARGET_FILE:${target}>\" RESOLVED_DEPENDENCIES_VAR needed
      PRE_EXCLUDE_REGEXES [[^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+))\\.so]])
    cmake_path(APPEND CMAKE_INSTALL_PREFIX [[${libraries}]] OUTPUT_VARIABLE folder)
    foreach(library IN LISTS needed)
      cmake_path(GET library FILENAME soname)
      file(REAL_PATH \"\${library}\" real)
      file(INSTALL \"\${real}\" DESTINATION \"\${folder}\" RENAME \"\${soname}\")
    endforeach()" COMPONENT wheel)
endfunction()

assay_install(_native assay assay/libs "$ORIGIN/libs")
# The way from bin/ to site-packages depends on the Python version, so the command has copies of its own.
# `pip install --target` drops those, but puts bin/ beside the package.
assay_install(assay ${SKBUILD_SCRIPTS_DIR} ${SKBUILD_DATA_DIR}/lib/assay "$ORIGIN/../lib/assay:$ORIGIN/../assay/libs")
install(FILES ${PROJECT_BINARY_DIR}/_native.pyi DESTINATION assay COMPONENT wheel)
