# The package files find everything relative to themselves, so the prefix can be chosen late, or moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS dunnock_static dunnock_shared)
install(DIRECTORY include/dunnock TYPE INCLUDE)
if(TARGET dunnock)
    install(TARGETS dunnock)
endif()

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(JOIN " " library_packages_text ${library_packages})
configure_file(cmake/dunnock.pc.in dunnock.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dunnock.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dunnock)
configure_package_config_file(cmake/dunnock-config.cmake.in dunnock-config.cmake INSTALL_DESTINATION ${package_folder}
                              PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(dunnock-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dunnock-config.cmake ${PROJECT_BINARY_DIR}/dunnock-config-version.cmake
        DESTINATION ${package_folder})
