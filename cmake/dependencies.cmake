# Finds the libraries that Dunnock is built on, or fetches their sources to compile them into it. Defines:
#   dunnock_dependencies  a target with what the library needs to compile and to link
#   dependency_sources    C files to compile as part of the library
#   library_packages      the pkg-config names of what an app must link beside the static library
option(DNK_FETCH_DEPENDENCIES "Compile pinned releases of Jansson, PCRE2 and utf8proc into the library" ${ANDROID})
set(DNK_ARCHIVES "" CACHE PATH "A folder with the archives of those releases, under any names, to download nothing")

find_package(Threads REQUIRED)
add_library(dunnock_dependencies INTERFACE)
target_link_libraries(dunnock_dependencies INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})
set(dependency_sources "")
set(library_packages "")

# Defines PkgConfig::<prefix> for the packages after `advice`. REQUIRED would not say which is missing, or what to do.
function(require_packages prefix advice)
    pkg_check_modules(${prefix} QUIET IMPORTED_TARGET ${ARGN})
    if(${prefix}_FOUND)
        return()
    endif()
    foreach(package IN LISTS ARGN)
        pkg_check_modules(probe_${package} QUIET ${package})
        if(NOT probe_${package}_FOUND)
            string(APPEND missing " ${package}")
        endif()
    endforeach()
    set(cure "`scripts/install_packages.sh build` installs or lists the development packages.")
    if(CMAKE_CROSSCOMPILING)
        set(cure "A cross build needs the target's own development packages.")
    endif()
    message(FATAL_ERROR "pkg-config does not find:${missing}\n${cure} ${advice}")
endfunction()
set(tools_advice "-DDNK_BUILD_TOOLS=OFF builds only the library.")

if(NOT DNK_FETCH_DEPENDENCIES OR DNK_BUILD_TOOLS OR DNK_BUILD_TESTS)
    find_package(PkgConfig REQUIRED)
endif()
if(NOT DNK_FETCH_DEPENDENCIES)
    set(library_packages jansson libpcre2-8 libutf8proc)
    require_packages(LIBRARY_DEPS "The library alone needs none with -DDNK_FETCH_DEPENDENCIES=ON." ${library_packages})
    target_link_libraries(dunnock_dependencies INTERFACE PkgConfig::LIBRARY_DEPS)
    return()
endif()

include(FetchContent)
if(POLICY CMP0135)
    cmake_policy(SET CMP0135 NEW)
endif()

function(find_archive url sha256 result)
    file(GLOB files LIST_DIRECTORIES false "${DNK_ARCHIVES}/*")
    foreach(file IN LISTS files)
        file(SHA256 "${file}" found)
        if(found STREQUAL sha256)
            set(${result} "${file}" PARENT_SCOPE)
            return()
        endif()
    endforeach()
    message(FATAL_ERROR "No file in ${DNK_ARCHIVES} is ${url} with the SHA-256 ${sha256}")
endfunction()

# Sets the variable NAME to the source folder, which FETCHCONTENT_SOURCE_DIR_<NAME> can replace. The releases' own
# CMake files are not run: CMake 4 refuses some, and their libraries would have to be shipped beside ours.
function(fetch name url sha256)
    string(TOUPPER ${name} upper)
    if(DNK_ARCHIVES AND NOT FETCHCONTENT_SOURCE_DIR_${upper})
        find_archive(${url} ${sha256} url)
    endif()
    FetchContent_Declare(${name} URL "${url}" URL_HASH SHA256=${sha256} SOURCE_SUBDIR no-such-folder)
    FetchContent_MakeAvailable(${name})
    set(${name} "${${name}_SOURCE_DIR}" PARENT_SCOPE)
endfunction()

fetch(jansson https://github.com/akheron/jansson/archive/v2.14.tar.gz
      c739578bf6b764aa0752db9a2fdadcfe921c78f1228c7ec0bb47fa804c55d17b)
fetch(pcre2 https://github.com/PCRE2Project/pcre2/releases/download/pcre2-10.46/pcre2-10.46.tar.gz
      8d28d7f2c3b970c3a4bf3776bcbb5adfc923183ce74bc8df1ebaad8c1985bd07)
fetch(utf8proc https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.9.0.tar.gz
      18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1)
fetch(xxhash https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.3.tar.gz
      aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80)
if(NOT DEFINED DNK_OPENCL_INCLUDE_DIR)
    fetch(opencl_headers https://github.com/KhronosGroup/OpenCL-Headers/archive/refs/tags/v2024.10.24.tar.gz
          159f2a550592bae49859fee83d372acd152328fdf95c0dcd8b9409f8fad5db93)
    set(DNK_OPENCL_INCLUDE_DIR "${opencl_headers}")
endif()

set(generated ${PROJECT_BINARY_DIR}/dependencies)
target_include_directories(dunnock_dependencies SYSTEM INTERFACE ${generated} ${jansson}/src ${utf8proc} ${xxhash})
target_compile_definitions(dunnock_dependencies INTERFACE UTF8PROC_STATIC)

function(compile_in)
    cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "SOURCES;DEFINITIONS;INCLUDES")
    set_source_files_properties(${arg_SOURCES} PROPERTIES
        COMPILE_OPTIONS -w COMPILE_DEFINITIONS "${arg_DEFINITIONS}" INCLUDE_DIRECTORIES "${arg_INCLUDES}")
    set(dependency_sources ${dependency_sources} ${arg_SOURCES} PARENT_SCOPE)
endfunction()

set(json_inline inline)
foreach(feature long_long localeconv atomic_builtins sync_builtins)
    set(json_have_${feature} 1)
endforeach()
configure_file(${jansson}/src/jansson_config.h.in ${generated}/jansson_config.h @ONLY)
file(CONFIGURE OUTPUT ${generated}/jansson_private_config.h CONTENT "/* The features are compile definitions. */\n")
file(GLOB jansson_sources ${jansson}/src/*.c)
set(jansson_features ATOMIC_BUILTINS CLOSE ENDIAN_H FCNTL_H GETPID GETTIMEOFDAY OPEN READ SCHED_H SCHED_YIELD STDINT_H
                     SYS_PARAM_H SYS_STAT_H SYS_TIME_H SYS_TYPES_H UNISTD_H)
list(TRANSFORM jansson_features PREPEND HAVE_)
compile_in(SOURCES ${jansson_sources} DEFINITIONS ${jansson_features} USE_URANDOM)

configure_file(${pcre2}/src/pcre2.h.generic ${generated}/pcre2.h COPYONLY)
configure_file(${pcre2}/src/config.h.generic ${generated}/pcre2/config.h COPYONLY)
configure_file(${pcre2}/src/pcre2_chartables.c.dist ${generated}/pcre2/pcre2_chartables.c COPYONLY)
file(GLOB pcre2_sources ${pcre2}/src/pcre2_*.c)
# These are programs, or parts that another file includes.
list(FILTER pcre2_sources EXCLUDE REGEX "/pcre2_(dftables|fuzzsupport|jit_(match|misc|test)|printint|ucptables)\\.c$")
compile_in(SOURCES ${pcre2_sources} ${generated}/pcre2/pcre2_chartables.c INCLUDES ${generated}/pcre2 ${pcre2}/src
           DEFINITIONS HAVE_CONFIG_H HAVE_MEMMOVE PCRE2_CODE_UNIT_WIDTH=8 SUPPORT_JIT SUPPORT_PCRE2_8 SUPPORT_UNICODE)

compile_in(SOURCES ${utf8proc}/utf8proc.c)
