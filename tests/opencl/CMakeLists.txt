# Libraries for DUNNOCK_OPENCL_LIBRARY, which stand between the back end and the runtime.
function(add_go_between name source)
    add_library(${name} MODULE ${source})
    target_include_directories(${name} PRIVATE .. ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(${name} PRIVATE ${ARGN} ${CMAKE_DL_LIBS})
    set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET default)
endfunction()

add_go_between(opencl_layer layer.c)

# These replace a few functions, and are linked with the loader for the rest.
find_library(OPENCL_LOADER OpenCL)
if(OPENCL_LOADER)
    foreach(name kernel_editor under_oclgrind)
        add_go_between(${name} ${name}.c -Wl,--no-as-needed ${OPENCL_LOADER})
    endforeach()
endif()

# The programs that steer the layer.
add_library(opencl_steering STATIC steering.c)
target_compile_definitions(opencl_steering PRIVATE LAYER_PATH="$<TARGET_FILE:opencl_layer>")
target_link_libraries(opencl_steering PUBLIC test_support)
add_dependencies(opencl_steering opencl_layer)

foreach(name test_opencl_device test_opencl_failures test_opencl_sequences count_decode)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE opencl_steering)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)
    if(name MATCHES "^test_")
        add_test(NAME ${name} COMMAND ${name})
        set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77
            ENVIRONMENT "LSAN_OPTIONS=suppressions='${PROJECT_SOURCE_DIR}/tests/leaks.supp'")
    endif()
endforeach()

# Wrapping at link time counts our own allocations, and none of the runtime's.
target_link_options(count_decode PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=mmap64)

# The linker takes absent.c's definitions instead of the library's.
add_executable(test_opencl_absent test_opencl_absent.c ${PROJECT_SOURCE_DIR}/src/backend/opencl/absent.c)
target_link_libraries(test_opencl_absent PRIVATE test_support)
set_target_properties(test_opencl_absent PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)
add_test(NAME test_opencl_absent COMMAND test_opencl_absent)
