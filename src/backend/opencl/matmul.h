/* The routines that read weight matrices. */
#ifndef DNK_BACKEND_OPENCL_MATMUL_H
#define DNK_BACKEND_OPENCL_MATMUL_H

#include "backend/opencl/routine.h"

extern const dnk_cl_routine dnk_cl_embedding, dnk_cl_plain_linear, dnk_cl_gated_linear, dnk_cl_split_linear;

#endif
