#include "backend/opencl/api.h"

#include <stdlib.h>

#include "base/size.h"
#include "platform/library.h"

#if defined(__LP64__)
#define LIB "lib64"
#else
#define LIB "lib"
#endif

/* Android has no common loader: each vendor's driver is the library, and an app may reach it by name or by path. */
static const char *const libraries[] = {
    "libOpenCL.so.1",
    "libOpenCL.so",
    "libGLES_mali.so",
    "libmali.so",
    "/vendor/" LIB "/libOpenCL.so",
    "/vendor/" LIB "/egl/libGLES_mali.so",
    "/system/vendor/" LIB "/libOpenCL.so",
    "/system/vendor/" LIB "/egl/libGLES_mali.so",
    "/system/" LIB "/libOpenCL.so",
    "/system/" LIB "/egl/libGLES_mali.so",
};

#define ENTRY(name) {"cl" #name, offsetof(dnk_cl_api, name)},
static const struct {
    const char *name;
    size_t offset;
} functions[] = {DNK_CL_FUNCTIONS(ENTRY)};

static dnk_status load(const char *name, dnk_cl_api *out, dnk_error *err) {
    dnk_library *library = NULL;
    DNK_TRY(dnk_library_load(name, &library, err));
    for (size_t i = 0; i < DNK_COUNT_OF(functions); i++) {
        if (dnk_library_function(library, functions[i].name, (char *)out + functions[i].offset)) continue;
        return dnk_fail(err, DNK_UNSUPPORTED, "%s is no OpenCL 1.2 library: it lacks %s", name, functions[i].name);
    }
    dnk_library_function(library, "clCreateCommandQueueWithProperties", &out->CreateCommandQueueWithProperties);
    return DNK_OK;
}

dnk_status dnk_cl_api_load(dnk_cl_api *out, dnk_error *err) {
    const char *given = getenv("DUNNOCK_OPENCL_LIBRARY");
    if (given && given[0]) {
        const dnk_status status = load(given, out, err);
        return dnk_annotate(err, status, "DUNNOCK_OPENCL_LIBRARY");
    }
    dnk_error_set(err, "no OpenCL library was found; install a driver, or set DUNNOCK_OPENCL_LIBRARY to its path");
    for (size_t i = 0; i < DNK_COUNT_OF(libraries); i++) {
        dnk_error cause;
        const dnk_status status = load(libraries[i], out, &cause);
        if (status == DNK_OK) return DNK_OK;
        if (status != DNK_NOT_FOUND) dnk_error_set(err, "%s", cause.message);
    }
    return DNK_UNSUPPORTED;
}

#define CODE(name) \
    { name, #name }
static const struct {
    cl_int code;
    const char *name;
} errors[] = {
    CODE(CL_DEVICE_NOT_FOUND),
    CODE(CL_DEVICE_NOT_AVAILABLE),
    CODE(CL_COMPILER_NOT_AVAILABLE),
    CODE(CL_MEM_OBJECT_ALLOCATION_FAILURE),
    CODE(CL_OUT_OF_RESOURCES),
    CODE(CL_OUT_OF_HOST_MEMORY),
    CODE(CL_PROFILING_INFO_NOT_AVAILABLE),
    CODE(CL_IMAGE_FORMAT_NOT_SUPPORTED),
    CODE(CL_BUILD_PROGRAM_FAILURE),
    CODE(CL_MAP_FAILURE),
    CODE(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
    CODE(CL_INVALID_VALUE),
    CODE(CL_INVALID_DEVICE),
    CODE(CL_INVALID_CONTEXT),
    CODE(CL_INVALID_QUEUE_PROPERTIES),
    CODE(CL_INVALID_COMMAND_QUEUE),
    CODE(CL_INVALID_MEM_OBJECT),
    CODE(CL_INVALID_IMAGE_SIZE),
    CODE(CL_INVALID_BINARY),
    CODE(CL_INVALID_BUILD_OPTIONS),
    CODE(CL_INVALID_KERNEL_NAME),
    CODE(CL_INVALID_ARG_INDEX),
    CODE(CL_INVALID_ARG_VALUE),
    CODE(CL_INVALID_ARG_SIZE),
    CODE(CL_INVALID_KERNEL_ARGS),
    CODE(CL_INVALID_WORK_GROUP_SIZE),
    CODE(CL_INVALID_WORK_ITEM_SIZE),
    CODE(CL_INVALID_GLOBAL_OFFSET),
    CODE(CL_INVALID_OPERATION),
    CODE(CL_INVALID_BUFFER_SIZE),
    CODE(CL_INVALID_GLOBAL_WORK_SIZE),
    CODE(CL_INVALID_PROPERTY),
};

const char *dnk_cl_error_name(cl_int code) {
    for (size_t i = 0; i < DNK_COUNT_OF(errors); i++) {
        if (errors[i].code == code) return errors[i].name;
    }
    return "error";
}
