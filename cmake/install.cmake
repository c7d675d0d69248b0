# What `cmake --install` and the packages hold. Apart from the systemd service, every installed file
# finds the others relative to itself.
include(CMakePackageConfigHelpers)

set(staged ${PROJECT_BINARY_DIR}/packaging)
set(cmake_files_dir ${CMAKE_INSTALL_LIBDIR}/cmake/cairn)
set(pkg_config_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(TARGETS cairn client)
install(FILES include/cairn.h TYPE INCLUDE)
install(FILES README.md TYPE DOC OPTIONAL)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs TYPE DOC)

# cairn.h needs no library, so these only say where it is.
file(RELATIVE_PATH pkg_config_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(packaging/cairn.pc.in ${staged}/cairn.pc @ONLY)
install(FILES ${staged}/cairn.pc DESTINATION ${pkg_config_dir})

add_library(header INTERFACE)
target_include_directories(header INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(header PROPERTIES EXPORT_NAME cairn)
install(TARGETS header EXPORT cairn)
install(EXPORT cairn NAMESPACE cairn:: FILE cairn-config.cmake DESTINATION ${cmake_files_dir})
write_basic_package_version_file(${staged}/cairn-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${staged}/cairn-config-version.cmake DESTINATION ${cmake_files_dir})

install(FILES packaging/systemd/cairn.socket DESTINATION lib/systemd/system)
configure_file(packaging/generate.cmake.in ${staged}/generate.cmake @ONLY)
install(CODE "set(cairn [[$<TARGET_FILE:cairn>]])")
install(SCRIPT ${staged}/generate.cmake)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_FILE_NAME cairn-${PROJECT_VERSION}-linux-x86_64)
set(CPACK_PACKAGE_CONTACT "The cairn developers <cairn@localhost>")
set(CPACK_PACKAGE_DESCRIPTION
    "cairn shows which lines of a native program hold its memory and use its time,
with no rebuild and no frame pointers. It writes Perfetto traces, and can stand
in for heapprofd and traced_perf under Perfetto's traced.")
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/packaging/cpack-options.cmake)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libc6-dbg, libdebuginfod1, perfetto")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/prerm)
include(CPack)
