pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(test_base INTERFACE)
target_include_directories(test_base INTERFACE ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_base INTERFACE dunnock_static PkgConfig::CMOCKA)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC test_base)

# Each unit/test_NAME.c is one cmocka program. Each drivers/NAME.c is a program that the Python tests run.
file(GLOB programs CONFIGURE_DEPENDS unit/test_*.c drivers/*.c)
if(NOT DNK_OPENCL_INCLUDE_DIR)
    list(FILTER programs EXCLUDE REGEX "/drivers/opencl_[^/]*$")
endif()
foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE test_support)
    if(name MATCHES "^test_")
        add_test(NAME ${name} COMMAND ${name})
    endif()
endforeach()

add_subdirectory(fuzz)
add_subdirectory(faults)

# Few machines have AVX-512 or AVX-VNNI, so their kernels are also compiled for AVX2, through SIMDe. The linker takes
# these objects instead of the library's, and the same tests then run on those two kernel sets.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    find_path(SIMDE_INCLUDE_DIR simde/x86/avx512.h REQUIRED)
    add_library(emulated_kernels OBJECT ${avx512_sources} ../src/kernels/x86/vnni.c ../src/kernels/x86/avx2.c
                simde/registry.c)
    target_include_directories(emulated_kernels SYSTEM PRIVATE simde ${SIMDE_INCLUDE_DIR})
    target_link_libraries(emulated_kernels PRIVATE test_base)
    target_compile_options(emulated_kernels PRIVATE -Og -g0 -mavx2 -mfma -mf16c -Wno-psabi)
    if(DNK_SANITIZE STREQUAL "thread")
        target_compile_options(emulated_kernels PRIVATE -fno-sanitize=thread) # It would watch each emulated lane.
    endif()
    foreach(name test_kernels test_backends)
        add_executable(${name}_simde unit/${name}.c)
        target_link_libraries(${name}_simde PRIVATE emulated_kernels test_support)
        add_test(NAME ${name}_simde COMMAND ${name}_simde)
    endforeach()
endif()

# In a cross build for Arm, each kernel set is checked on an emulated CPU that has no later instructions.
# DNK_HOST_LOGITS is a file that the host's tiny_logits wrote.
if(DNK_HOST_LOGITS)
    set(arm_sets neon dotprod i8mm)
    set(arm_cpus cortex-a53 neoverse-n1 max)
    foreach(set cpu IN ZIP_LISTS arm_sets arm_cpus)
        add_test(NAME arm_${set}_kernels COMMAND test_kernels "${set}/*")
        add_test(NAME arm_${set}_backends COMMAND test_backends cpu ${set})
        add_test(NAME arm_${set}_model COMMAND tiny_logits ${DNK_HOST_LOGITS} ${set})
        set_tests_properties(arm_${set}_kernels arm_${set}_backends arm_${set}_model PROPERTIES ENVIRONMENT QEMU_CPU=${cpu})
    endforeach()
endif()

if(DNK_OPENCL_INCLUDE_DIR)
    set_source_files_properties(support/conformance.c PROPERTIES COMPILE_DEFINITIONS HAVE_OPENCL)
    add_subdirectory(opencl)
endif()
