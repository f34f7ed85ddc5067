/* A device opened with one variant: its queue, the programs built so far, and memory. Only the buffer functions and
 * the API's own may be called from several threads at once. */
#ifndef DNK_BACKEND_OPENCL_CONTEXT_H
#define DNK_BACKEND_OPENCL_CONTEXT_H

#include "backend/backend.h"
#include "backend/opencl/device.h"
#include "base/arena.h"

typedef struct dnk_cl_context {
    dnk_cl_device device;
    const dnk_cl_api *cl;
    const dnk_cl_variant *variant;
    cl_context handle;
    cl_command_queue queue; /* In order, with profiling. */
    const char *cache_dir;  /* A copy. NULL: nothing is stored. */
    bool borrows_host;      /* A buffer uses host memory in place. */
    bool halves_launches;   /* Even short ones are cut, so that the self-check meets global offsets. */

    struct dnk_cl_built *programs;
    const struct dnk_cl_tiles *tiles[2][2][2]; /* Those chosen so far: see tiles.h. */
    dnk_arena arena;
} dnk_cl_context;

/* Of the options, it reads `priority` and `cache_dir`. */
dnk_status dnk_cl_context_create(const dnk_cl_device *device, const dnk_cl_variant *variant,
                                 const dnk_program_options *options, dnk_cl_context **out, dnk_error *err);
void dnk_cl_context_destroy(dnk_cl_context *context);

static inline bool dnk_cl_has(const dnk_cl_context *context, uint32_t features) {
    return (context->variant->features & features) == features;
}

/* ---- Memory. Release it with dnk_cl_release. `purpose` completes "... N bytes for". ---- */

/* The contents are undefined. DNK_LIMIT_EXCEEDED past the device's max_allocation. */
dnk_status dnk_cl_buffer_create(const dnk_cl_context *context, size_t size, const char *purpose, cl_mem *out,
                                dnk_error *err);

/* A read-only copy of `bytes`. */
dnk_status dnk_cl_buffer_copy(const dnk_cl_context *context, dnk_bytes bytes, const char *purpose, cl_mem *out,
                              dnk_error *err);

/* For weights, which must outlive the buffer: uses them where they lie if the device can, and copies them if not. */
dnk_status dnk_cl_buffer_share(dnk_cl_context *context, dnk_bytes bytes, const char *purpose, cl_mem *out,
                               dnk_error *err);

/* A read-only view of the buffer as CL_RGBA texels of `type`. Release it before the buffer. */
dnk_status dnk_cl_image_create(const dnk_cl_context *context, cl_mem buffer, cl_channel_type type, size_t texels,
                               cl_mem *out, dnk_error *err);

/* Accepts NULL. */
void dnk_cl_release(const dnk_cl_context *context, cl_mem memory);

/* ---- Programs ---- */

/* A kernel function in a program. The program is prelude.cl and `file`, with its #include "..." lines expanded. */
typedef struct dnk_cl_function {
    const char *file;    /* In kernels/, such as "linear.cl". */
    const char *options; /* Such as "-DBITS=4". May be NULL. */
    const char *name;
} dnk_cl_function;

/* The caller releases the kernel. Each program is built once for a context, or loaded from the cache. */
dnk_status dnk_cl_kernel_create(dnk_cl_context *context, dnk_cl_function function, cl_kernel *out, dnk_error *err);

/* The most work-items that one of the function's work-groups may have. */
dnk_status dnk_cl_kernel_limit(dnk_cl_context *context, dnk_cl_function function, size_t *out, dnk_error *err);

/* The program itself, which the context owns. */
dnk_status dnk_cl_program_get(dnk_cl_context *context, dnk_cl_function function, cl_program *out, dnk_error *err);
void dnk_cl_programs_release(dnk_cl_context *context);

#endif
