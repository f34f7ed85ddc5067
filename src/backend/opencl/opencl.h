/* Runs the whole of a step on a GPU, through OpenCL. This header needs none of OpenCL's. */
#ifndef DNK_BACKEND_OPENCL_OPENCL_H
#define DNK_BACKEND_OPENCL_OPENCL_H

#include "backend/backend.h"

extern const dnk_backend dnk_backend_opencl;

/* Whether there is a real GPU, and not just a runtime for the CPU. */
bool dnk_opencl_has_gpu(void);

#endif
