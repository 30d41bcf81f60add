# What cmake --install and CPack put where.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(programs winnow-server winnow-cli winnow-bench)
install(TARGETS ${programs} COMPONENT programs)

# The compiler's runtime is newer than Debian 12's, so the programs bring their own copy.
set(runtime_dir ${CMAKE_INSTALL_LIBDIR}/winnow)
# To leave room for this path, CMake would put empty ones there, which mean the working directory.
set_target_properties(${programs} PROPERTIES INSTALL_RPATH $ORIGIN/../${runtime_dir}
                                             BUILD_WITH_INSTALL_RPATH ON)
foreach(library libstdc++.so.6 libgcc_s.so.1)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${library} OUTPUT_VARIABLE path
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND ${CMAKE_STRIP} -o ${CMAKE_CURRENT_BINARY_DIR}/${library} ${path}
                  COMMAND_ERROR_IS_FATAL ANY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${library} DESTINATION ${runtime_dir}
          COMPONENT programs)
endforeach()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/winnow)
install(TARGETS winnow EXPORT winnow-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ../include/winnow TYPE INCLUDE)
install(EXPORT winnow-targets NAMESPACE winnow:: DESTINATION ${package_dir})
write_basic_package_version_file(winnow-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES winnow-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/winnow-config-version.cmake
        DESTINATION ${package_dir})

install(FILES ../README.md ../CHANGELOG.md ../LICENSE TYPE DOC)
install(DIRECTORY ../docs ../proto ../config ../examples ../docker TYPE DOC
        USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
foreach(program ${programs})
  install(FILES completion.bash RENAME ${program}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()

# The service is the package's alone, since its paths are fixed.
install(FILES winnow.service DESTINATION /lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)
install(FILES winnow.json DESTINATION /etc/winnow COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Winnow project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Server for filters, sketches and ordered sets")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "It speaks the Redis protocol. This package has the server, its client and the C++ library.")
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libfmt-dev, libhwy-dev, libspdlog-dev, pkg-config")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL Unspecified programs service)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_STRIP_FILES ON)
include(CPack)
