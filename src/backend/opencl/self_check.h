/* A quick comparison of the context's variant with the reference kernels, for drivers that get a kernel wrong. */
#ifndef DNK_BACKEND_OPENCL_SELF_CHECK_H
#define DNK_BACKEND_OPENCL_SELF_CHECK_H

#include "backend/opencl/context.h"

/* `graph` has just been compiled in the context with `options`, and it is its programs that matter. A wrong result is
 * no failure: it clears *out_passed, and `err` says what differed. The caller caches the verdict. */
dnk_status dnk_cl_self_check(dnk_cl_context *context, const struct dnk_graph *graph, const dnk_program_options *options,
                             bool *out_passed, dnk_error *err);

/* A hash of what the check would try. One kernel serves several formats and fusions, and a driver may get just one of
 * them wrong. The weights count too, since damaged ones can hide a fault or feign one. */
uint64_t dnk_cl_self_check_key(const struct dnk_graph *graph);

#endif
