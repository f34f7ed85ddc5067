pkg_check_modules(SERVER_DEPS IMPORTED_TARGET libmicrohttpd>=0.9.75 jansson)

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
target_include_directories(dunnock_server PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(dunnock_server PRIVATE PkgConfig::SERVER_DEPS Threads::Threads m)

set(page_folder ${CMAKE_CURRENT_SOURCE_DIR}/page)
set(embedder ${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake)
file(GLOB page_files CONFIGURE_DEPENDS ${page_folder}/*)
add_custom_command(OUTPUT page.c DEPENDS ${page_files} ${embedder} ${PROJECT_SOURCE_DIR}/cmake/c_bytes.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${page_folder} -DOUTPUT=page.c -P ${embedder})
target_sources(dunnock_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.c)
