require_packages(CLI_DEPS "${tools_advice}" jansson libedit)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS *.c)
add_executable(dunnock ${cli_sources})
target_include_directories(dunnock PRIVATE ${PROJECT_SOURCE_DIR}/tools ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(dunnock PRIVATE dunnock_hub dunnock_server dunnock_static PkgConfig::CLI_DEPS m)
set_target_properties(dunnock PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
