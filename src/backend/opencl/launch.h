/* A launch: a kernel, all of its arguments, and how its size follows the rows of a step. */
#ifndef DNK_BACKEND_OPENCL_LAUNCH_H
#define DNK_BACKEND_OPENCL_LAUNCH_H

#include "backend/opencl/context.h"
#include "backend/opencl/kernels/step.h"
#include "graph/graph.h"

/* ---- Arguments ---- */

struct dnk_cl_cache;
typedef struct dnk_cl_arg dnk_cl_arg;

/* Gives a buffer or a number that belongs to one state. */
typedef dnk_cl_arg dnk_cl_state_fn(const struct dnk_cl_cache *cache, size_t slot);

struct dnk_cl_arg {
    enum { DNK_CL_ARG_MEMORY, DNK_CL_ARG_WORD, DNK_CL_ARG_VALUE, DNK_CL_ARG_STATE } kind;
    uint32_t word;
    cl_mem memory;
    const dnk_value *value;
    dnk_cl_state_fn *of_state;
};

/* A buffer or an image. A NULL buffer is a null pointer in the kernel. */
static inline dnk_cl_arg dnk_cl_memory(cl_mem memory) {
    return (dnk_cl_arg){.kind = DNK_CL_ARG_MEMORY, .memory = memory};
}

static inline dnk_cl_arg dnk_cl_uint(size_t number) {
    return (dnk_cl_arg){.kind = DNK_CL_ARG_WORD, .word = (uint32_t)number};
}

static inline dnk_cl_arg dnk_cl_float(float number) {
    dnk_cl_arg arg = {.kind = DNK_CL_ARG_WORD};
    memcpy(&arg.word, &number, sizeof number);
    return arg;
}

/* Fills TWO of the kernel's parameters: a buffer, and a uint offset into it in 4-byte elements, which is a multiple of
 * 16. The value is an activation, a port or a constant, of F32 or I32. NULL gives a null pointer and 0. */
static inline dnk_cl_arg dnk_cl_value(const dnk_value *value) {
    return (dnk_cl_arg){.kind = DNK_CL_ARG_VALUE, .value = value};
}

/* Only for a launch whose rows are DNK_CL_SEGMENT: each state has a kernel object of its own. */
static inline dnk_cl_arg dnk_cl_of_state(dnk_cl_state_fn *of_state, size_t slot) {
    return (dnk_cl_arg){.kind = DNK_CL_ARG_STATE, .of_state = of_state, .word = (uint32_t)slot};
}

/* ---- Launches ---- */

typedef struct dnk_cl_grid {
    size_t groups[3]; /* Work-groups on each axis. */
    size_t work;      /* Roughly, the multiply-adds of one work-group; pacing takes its time to follow this. */
} dnk_cl_grid;

typedef struct dnk_cl_launch dnk_cl_launch;
struct dnk_cl_launch {
    dnk_cl_function function;
    const dnk_cl_arg *args;
    size_t arg_count;

    /* It runs when the count of these rows is from min_rows to max_rows, and never for none. A max_rows of 0 is no
     * limit. So a node adds its decode and its prefill launches side by side.
     * DNK_CL_SEGMENT runs it once for each segment. A node's launches of that kind that follow each other all run for
     * one segment before any runs for the next. */
    dnk_cl_rows rows;
    size_t min_rows;
    size_t max_rows;

    size_t local[3];  /* Work-items of a work-group. 0 is 1, here and in the grid's groups. */
    dnk_cl_grid grid; /* For one tile of rows: the groups on `row_axis` are multiplied by the count of tiles. */
    size_t row_axis;
    size_t tile_rows; /* 0: the grid does not grow with the rows. */

    /* May change the grid that the above gives; no groups on an axis skips the launch. `position` is the segment's.
     * May be NULL. */
    void (*resize)(const dnk_cl_launch *launch, size_t rows, size_t position, dnk_cl_grid *grid);
    size_t detail[5]; /* For `resize`. */
};

/* For an initializer: {.function = ..., DNK_CL_ARGS(dnk_cl_value(x), dnk_cl_uint(width))} */
#define DNK_CL_ARGS(...) \
    .args = (const dnk_cl_arg[]){__VA_ARGS__}, .arg_count = sizeof((dnk_cl_arg[]){__VA_ARGS__}) / sizeof(dnk_cl_arg)

/* False if the launch does not run for that many rows. */
bool dnk_cl_launch_grid(const dnk_cl_launch *launch, size_t rows, size_t position, dnk_cl_grid *out);

/* Sets the arguments, none of which is a value. `cache` may be NULL if none is of a state. */
dnk_status dnk_cl_kernel_bind(const dnk_cl_context *context, cl_kernel kernel, const dnk_cl_arg *args, size_t count,
                              const struct dnk_cl_cache *cache, dnk_error *err);

#endif
