pkg_check_modules(SERVER_DEPS IMPORTED_TARGET libmicrohttpd>=0.9.71 jansson)

add_library(dunnock_server STATIC)
target_include_directories(dunnock_server PUBLIC ${PROJECT_SOURCE_DIR}/include ..)
if(NOT SERVER_DEPS_FOUND)
    message(WARNING "libmicrohttpd was not found, so the serve command is left out")
    target_sources(dunnock_server PRIVATE absent.c)
    return()
endif()

file(GLOB server_sources CONFIGURE_DEPENDS *.c)
list(FILTER server_sources EXCLUDE REGEX "/absent.c$")
target_sources(dunnock_server PRIVATE ${server_sources})
target_link_libraries(dunnock_server PRIVATE PkgConfig::SERVER_DEPS Threads::Threads m)
