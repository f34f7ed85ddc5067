# These fail one call after another: of the library, and of the tools. tests/python/test_faults.py runs them.
add_library(fault_sweep OBJECT inject.c main.c)
target_link_libraries(fault_sweep PUBLIC test_support)
foreach(name dnk_arena_alloc dnk_arena_copy dnk_arena_string strdup mmap64 munmap pthread_create pthread_join
             write fsync rename)
    target_link_options(fault_sweep INTERFACE LINKER:--wrap=${name})
endforeach()

add_executable(fail_each jobs.c)
target_link_libraries(fail_each PRIVATE fault_sweep)

if(TARGET dunnock)
    require_packages(CLI_DEPS "${tools_advice}" jansson libedit)
    set(program_main ${PROJECT_SOURCE_DIR}/tools/cli/main.c)
    set_source_files_properties(${program_main} PROPERTIES COMPILE_OPTIONS "-Dmain=program_main;-Wno-missing-prototypes")
    add_executable(fail_each_tool tool_jobs.c ${program_main} "$<FILTER:$<TARGET_OBJECTS:dunnock>,EXCLUDE,/main\\.c\\.o$>")
    target_link_libraries(fail_each_tool PRIVATE fault_sweep dunnock_hub dunnock_server dunnock_static
                          PkgConfig::CLI_DEPS)
    add_dependencies(fail_each_tool dunnock)
endif()
