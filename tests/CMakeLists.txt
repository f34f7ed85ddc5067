pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(test_base INTERFACE)
target_include_directories(test_base INTERFACE ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_base INTERFACE dunnock_static PkgConfig::CMOCKA)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC test_base)

# Each unit/test_NAME.c is one cmocka program. Each drivers/NAME.c is a program that the Python tests run.
file(GLOB programs CONFIGURE_DEPENDS unit/test_*.c drivers/*.c)
foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE test_support)
    if(name MATCHES "^test_")
        add_test(NAME ${name} COMMAND ${name})
    endif()
endforeach()
