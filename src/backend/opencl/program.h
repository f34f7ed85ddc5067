/* A graph compiled in a context that is open already, with no self-check. */
#ifndef DNK_BACKEND_OPENCL_PROGRAM_H
#define DNK_BACKEND_OPENCL_PROGRAM_H

#include "backend/opencl/context.h"

/* As dnk_backend.compile; the program's `backend` does the rest. The context outlives the program. */
dnk_status dnk_cl_compile(dnk_cl_context *context, const struct dnk_graph *graph, const dnk_program_options *options,
                          dnk_program **out, dnk_error *err);

#endif
