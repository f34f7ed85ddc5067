# fail_each fails one call of the library after another. tests/python/test_faults.py runs it.
add_executable(fail_each inject.c jobs.c main.c)
target_link_libraries(fail_each PRIVATE test_support)
foreach(name dnk_arena_alloc dnk_arena_copy dnk_arena_string mmap64 munmap pthread_create write fsync rename)
    target_link_options(fail_each PRIVATE LINKER:--wrap=${name})
endforeach()
