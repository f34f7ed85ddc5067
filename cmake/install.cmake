# The package files find everything relative to themselves, so the prefix can be chosen late, or moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS dunnock_static dunnock_shared)
install(DIRECTORY include/dunnock TYPE INCLUDE)
install(FILES LICENSE NOTICE TYPE DOC)
if(TARGET dunnock)
    install(TARGETS dunnock)
    install(FILES tools/cli/completions/dunnock.bash RENAME dunnock
            DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
    install(FILES tools/cli/completions/dunnock.zsh RENAME _dunnock
            DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)

    # The program writes its own man page. In a cross build, CMake runs it in the toolchain's emulator.
    set(DNK_HOST_PROGRAM "" CACHE FILEPATH "A dunnock of these sources that runs here, for a cross build's man page")
    if(DNK_HOST_PROGRAM)
        set(manual_writer "${DNK_HOST_PROGRAM}")
    elseif(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
        set(manual_writer dunnock)
    endif()
    if(manual_writer)
        add_custom_command(OUTPUT dunnock.1 DEPENDS ${manual_writer} VERBATIM
                           COMMAND ${manual_writer} help --man > dunnock.1)
        add_custom_target(manual ALL DEPENDS dunnock.1)
        install(FILES ${PROJECT_BINARY_DIR}/dunnock.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
    else()
        message(WARNING "The man page is left out: set DNK_HOST_PROGRAM or CMAKE_CROSSCOMPILING_EMULATOR")
    endif()
endif()

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(JOIN " " library_packages_text ${library_packages})
set(system_libraries m ${CMAKE_DL_LIBS})
string(JOIN " -l" system_flags -pthread ${system_libraries})
configure_file(cmake/dunnock.pc.in dunnock.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dunnock.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dunnock)
configure_package_config_file(cmake/dunnock-config.cmake.in dunnock-config.cmake INSTALL_DESTINATION ${package_folder}
                              PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(dunnock-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dunnock-config.cmake ${PROJECT_BINARY_DIR}/dunnock-config-version.cmake
        DESTINATION ${package_folder})
