require_packages(HUB_DEPS "${tools_advice}" libcurl libcrypto jansson)

file(GLOB hub_sources CONFIGURE_DEPENDS *.c)
add_library(dunnock_hub STATIC ${hub_sources})
target_include_directories(dunnock_hub PUBLIC ${PROJECT_SOURCE_DIR}/include .. INTERFACE . PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(dunnock_hub PRIVATE DNK_VERSION="${PROJECT_VERSION}")
target_link_libraries(dunnock_hub PRIVATE PkgConfig::HUB_DEPS)

if(DNK_BUILD_TESTS)
    add_executable(hub_fetch tests/hub_fetch.c)
    target_link_libraries(hub_fetch PRIVATE dunnock_hub dunnock_static)
    set_target_properties(hub_fetch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
