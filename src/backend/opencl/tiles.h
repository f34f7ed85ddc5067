/* The shapes that a matmul's work can take, and the choice among them.
 *
 * DUNNOCK_OPENCL_TILES is for tests and benchmarks. It lists, with commas between, the names of tiles to force,
 * "untuned" to go by the device's facts alone, and "convert" to turn 4-bit codes into halves by integer conversion. */
#ifndef DNK_BACKEND_OPENCL_TILES_H
#define DNK_BACKEND_OPENCL_TILES_H

#include "backend/opencl/routine.h"

typedef struct dnk_cl_tiles {
    const char *name;
    size_t rows;     /* Of one work-item: 1 for decode, and more for prefill. */
    size_t width;    /* Channels of one work-item: 4 on a GPU, or a whole panel in a CPU's vector registers. */
    size_t local[2]; /* Work-items across channels or depths, and across tiles of rows. */
    size_t panels;   /* Of one decode work-group. Even, and a multiple of 8 for a CPU. */
} dnk_cl_tiles;

/* A NULL name ends the list. */
extern const dnk_cl_tiles dnk_cl_all_tiles[];

/* What a node's matrices ask of a kernel. */
typedef struct dnk_cl_operands {
    bool coded;     /* None of them is of floats. */
    bool any_codes; /* One has codes in a format that is not plain. */
} dnk_cl_operands;

/* A node's matmul, for one of the two kernels. */
typedef struct dnk_cl_matmul {
    bool prefill;
    dnk_cl_operands operands;
    size_t weights; /* In all. */
    /* Gives the time that it takes with these tiles. */
    dnk_status (*time)(const void *closure, const dnk_cl_tiles *tiles, uint64_t *out_ns, dnk_error *err);
    const void *closure;
} dnk_cl_matmul;

/* The first matmul of each kind chooses for all that follow in the context, so that they share one program. */
dnk_status dnk_cl_tiles_choose(dnk_cl_context *context, const dnk_cl_matmul *matmul, const dnk_cl_tiles **out,
                               dnk_error *err);

/* A kernel built for some tiles. */
typedef struct dnk_cl_tiled {
    const char *file;
    const char *name;
    char options[160];
    size_t staged_bytes; /* Of one activation. */
    bool reads_images;
} dnk_cl_tiled;

dnk_cl_tiled dnk_cl_tiles_apply(const dnk_cl_context *context, const dnk_cl_tiles *tiles, dnk_cl_operands operands);

static inline dnk_cl_function dnk_cl_tiled_function(const dnk_cl_tiled *tiled) {
    return (dnk_cl_function){tiled->file, tiled->options, tiled->name};
}

#endif
