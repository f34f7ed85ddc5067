cmake_minimum_required(VERSION 3.18)
project(dunnock VERSION 0.1.0 LANGUAGES C)

option(DNK_BUILD_TOOLS "Build the dunnock program and the examples" ON)
option(DNK_BUILD_JAVA "Build the Java binding, if there is a JDK or an NDK" ON)
option(DNK_BUILD_TESTS "Build the tests and benchmarks" OFF)
option(DNK_FUZZ "Build the fuzz targets, with Clang; see docs/fuzzing.md" OFF)
option(DNK_WERROR "Treat warnings as errors" OFF)
set(DNK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
# Without contraction, scalar code rounds alike on every CPU, so a model packs to the same bytes everywhere.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
                    -ffp-contract=off -fno-math-errno -fno-trapping-math)
if(DNK_WERROR)
    add_compile_options(-Werror)
endif()
if(DNK_SANITIZE)
    add_compile_options(-fsanitize=${DNK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${DNK_SANITIZE})
endif()
if(DNK_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link -fsanitize-recover=undefined) # Stopping is then a run's choice.
    add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()
if(ANDROID)
    # Some phones have pages of 16 KB, and NDKs before r28 align to 4 KB.
    add_link_options(-Wl,-z,max-page-size=16384)
endif()

include(cmake/dependencies.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
# Only the kernel files are built for an instruction set. The library picks among them at run time.
file(GLOB avx2_sources CONFIGURE_DEPENDS src/kernels/x86/avx2*.c)
file(GLOB avx512_sources CONFIGURE_DEPENDS src/kernels/x86/avx512*.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
    set_source_files_properties(src/kernels/x86/vnni.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c;-mavxvnni")
    set_source_files_properties(${avx512_sources} PROPERTIES
        COMPILE_OPTIONS "-mfma;-mf16c;-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vnni")
else()
    list(FILTER library_sources EXCLUDE REGEX "/src/kernels/x86/")
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
    file(GLOB arm_sources CONFIGURE_DEPENDS src/kernels/arm/*.c)
    # GCC's first scheduling pass moves loads up until sums spill. The kernels keep -O3 in a build that lowers the rest.
    set_source_files_properties(${arm_sources} PROPERTIES
        COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>;$<$<CONFIG:Release>:-O3>")
    set_property(SOURCE src/kernels/arm/dotprod.c APPEND PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
    set_property(SOURCE src/kernels/arm/i8mm.c APPEND PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod+i8mm)
else()
    list(FILTER library_sources EXCLUDE REGEX "/src/kernels/arm/")
endif()

if(DNK_FUZZ)
    # The kernels parse nothing, and instrumenting them would take much of the build and of each run.
    file(GLOB_RECURSE kernel_sources src/kernels/*.c)
    set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all)
endif()

# ONNX Runtime and OpenCL are loaded at run time, and their headers are optional. Without one, the folder that needs it
# is left out, and its absent.c says why. scripts/install_packages.sh puts ONNX Runtime's in the user's cache folder.
find_path(DNK_ORT_INCLUDE_DIR onnxruntime_ep_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session
          HINTS $ENV{XDG_CACHE_HOME}/dunnock-dev/onnxruntime/include $ENV{HOME}/.cache/dunnock-dev/onnxruntime/include)
find_path(DNK_OPENCL_INCLUDE_DIR CL/cl.h)
macro(keep_if_found header_folder folder)
    if(${header_folder})
        include_directories(SYSTEM ${${header_folder}})
        list(FILTER library_sources EXCLUDE REGEX "/src/${folder}/absent.c$")
    else()
        message(WARNING "${header_folder} was not found, so src/${folder} is left out")
        list(FILTER library_sources EXCLUDE REGEX "/src/${folder}/")
        list(APPEND library_sources src/${folder}/absent.c)
    endif()
endmacro()
keep_if_found(DNK_ORT_INCLUDE_DIR backend/static/ort)
keep_if_found(DNK_OPENCL_INCLUDE_DIR backend/opencl)
if(DNK_OPENCL_INCLUDE_DIR)
    set(kernel_folder ${PROJECT_SOURCE_DIR}/src/backend/opencl/kernels)
    set(embedder ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake)
    file(GLOB kernel_files CONFIGURE_DEPENDS ${kernel_folder}/*)
    add_custom_command(OUTPUT opencl_sources.c DEPENDS ${kernel_files} ${embedder} cmake/c_bytes.cmake VERBATIM
                       COMMAND ${CMAKE_COMMAND} -DFOLDER=${kernel_folder} -DOUTPUT=opencl_sources.c -P ${embedder})
    list(APPEND library_sources ${PROJECT_BINARY_DIR}/opencl_sources.c)
endif()

add_library(dunnock_objects OBJECT ${library_sources} ${dependency_sources})
target_include_directories(dunnock_objects PUBLIC include PRIVATE src)
target_compile_definitions(dunnock_objects PRIVATE DNK_VERSION="${PROJECT_VERSION}")
target_link_libraries(dunnock_objects PUBLIC dunnock_dependencies)

add_library(dunnock_static STATIC)
add_library(dunnock_shared SHARED)
foreach(library dunnock_static dunnock_shared)
    target_link_libraries(${library} PUBLIC dunnock_objects)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME dunnock)
endforeach()
set_target_properties(dunnock_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(DNK_BUILD_TOOLS)
    add_subdirectory(tools/hub)
    add_subdirectory(tools/server)
    add_subdirectory(tools/cli)
    add_subdirectory(bindings/python)
    add_subdirectory(examples)
endif()

if(DNK_BUILD_JAVA)
    add_subdirectory(bindings/java)
endif()

if(DNK_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(bench)
endif()

include(cmake/install.cmake)
