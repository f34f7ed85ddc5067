/* Takes the place of this folder in a build without OpenCL's headers. */
#include <stdio.h>

#include "backend/opencl/opencl.h"

static void describe(dnk_device_info *info) {
    snprintf(info->description, sizeof info->description, "this build was made without OpenCL's headers (CL/cl.h)");
}

const dnk_backend dnk_backend_opencl = {.kind = "gpu", .describe = describe};

bool dnk_opencl_has_gpu(void) {
    return false;
}
