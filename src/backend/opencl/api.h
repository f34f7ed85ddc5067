/* The OpenCL functions that the back end calls, loaded at run time, and their errors in words. */
#ifndef DNK_BACKEND_OPENCL_API_H
#define DNK_BACKEND_OPENCL_API_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include "base/status.h"

/* Those of OpenCL 1.2, which every library must have. */
#define DNK_CL_FUNCTIONS(X) \
    X(GetPlatformIDs) \
    X(GetPlatformInfo) \
    X(GetDeviceIDs) \
    X(GetDeviceInfo) \
    X(CreateContext) \
    X(ReleaseContext) \
    X(CreateCommandQueue) \
    X(ReleaseCommandQueue) \
    X(CreateBuffer) \
    X(CreateImage) \
    X(ReleaseMemObject) \
    X(CreateProgramWithSource) \
    X(CreateProgramWithBinary) \
    X(BuildProgram) \
    X(GetProgramInfo) \
    X(GetProgramBuildInfo) \
    X(ReleaseProgram) \
    X(CreateKernel) \
    X(SetKernelArg) \
    X(GetKernelWorkGroupInfo) \
    X(ReleaseKernel) \
    X(EnqueueNDRangeKernel) \
    X(EnqueueReadBuffer) \
    X(EnqueueWriteBuffer) \
    X(EnqueueFillBuffer) \
    X(EnqueueCopyBuffer) \
    X(EnqueueMapBuffer) \
    X(EnqueueUnmapMemObject) \
    X(GetEventProfilingInfo) \
    X(ReleaseEvent) \
    X(Flush) \
    X(Finish)

#define DNK_CL_POINTER(name) __typeof__(cl##name) *name; /* NOLINT(bugprone-macro-parentheses): a declarator */

typedef struct dnk_cl_api {
    DNK_CL_FUNCTIONS(DNK_CL_POINTER)
    DNK_CL_POINTER(CreateCommandQueueWithProperties) /* NULL before OpenCL 2.0. */
} dnk_cl_api;

/* Loads the library that DUNNOCK_OPENCL_LIBRARY names, or else the first that is found in the usual places. */
dnk_status dnk_cl_api_load(dnk_cl_api *out, dnk_error *err);

/* Such as "CL_OUT_OF_RESOURCES". */
const char *dnk_cl_error_name(cl_int code);

/* DNK_OK for CL_SUCCESS. Otherwise the message is "OpenCL could not `action`: CL_... (-5)". */
static inline dnk_status dnk_cl_status(cl_int code, const char *action, dnk_error *err) {
    if (code == CL_SUCCESS) return DNK_OK;
    dnk_error_set(err, "OpenCL could not %s: %s (%d)", action, dnk_cl_error_name(code), (int)code);
    const bool memory = code == CL_OUT_OF_HOST_MEMORY || code == CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return memory ? DNK_OUT_OF_MEMORY : DNK_DEVICE_ERROR;
}

#endif
