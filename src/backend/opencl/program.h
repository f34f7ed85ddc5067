/* A graph compiled in a context that is open already, with no self-check. */
#ifndef DNK_BACKEND_OPENCL_PROGRAM_H
#define DNK_BACKEND_OPENCL_PROGRAM_H

#include "backend/opencl/context.h"

/* As dnk_backend.compile; the program's `backend` does the rest. The context outlives the program. */
dnk_status dnk_cl_compile(dnk_cl_context *context, const struct dnk_graph *graph, const dnk_program_options *options,
                          dnk_program **out, dnk_error *err);

/* Makes the program destroy its context. */
void dnk_cl_program_adopt_context(dnk_program *base);

/* A hash of the kernels that the program launches, their options and their sizes. */
uint64_t dnk_cl_program_key(const dnk_program *base);

/* The rest of dnk_backend_opencl. */
void dnk_cl_program_destroy(dnk_program *base);
dnk_status dnk_cl_program_create_state(const dnk_program *base, size_t capacity, dnk_state **out, dnk_error *err);
void dnk_cl_program_destroy_state(dnk_state *base);
dnk_status dnk_cl_program_step(dnk_program *base, const dnk_step *step, dnk_error *err);
dnk_status dnk_cl_program_read_cache(dnk_program *base, const dnk_cache_rows *rows, dnk_error *err);
dnk_status dnk_cl_program_write_cache(dnk_program *base, const dnk_cache_rows *rows, dnk_error *err);

#endif
