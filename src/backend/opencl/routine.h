/* How the device runs one op. A routine turns a node into launches, once, when the graph is compiled. */
#ifndef DNK_BACKEND_OPENCL_ROUTINE_H
#define DNK_BACKEND_OPENCL_ROUTINE_H

#include "backend/opencl/launch.h"
#include "base/map.h"
#include "ops/model.h"

enum { DNK_CL_SCRATCH_COUNT = 2 };

/* What routines have at hand. All of it lasts as long as the program. */
typedef struct dnk_cl_builder {
    dnk_cl_context *context;
    const dnk_graph *graph;
    dnk_dtype kv;
    size_t positions;    /* The largest capacity of a state. */
    size_t chunk;        /* The most tokens in a step. */
    size_t most_rows[2]; /* By DNK_CL_NEW and DNK_CL_WANTED. A larger step reaches the launches in parts. */
    cl_mem step;         /* Starts with a dnk_cl_step. */
    dnk_arena arena;
    dnk_map memo; /* For what nodes share, such as a matrix that is on the device already. Keys go in the arena. */
} dnk_cl_builder;

typedef struct dnk_cl_routine {
    const dnk_op *op;
    /* Adds the node's launches, in order, or refuses it with DNK_UNSUPPORTED. The caller names the node. */
    dnk_status (*build)(dnk_cl_builder *builder, const dnk_node *node, dnk_error *err);
} dnk_cl_routine;

extern const dnk_cl_routine dnk_cl_attention, dnk_cl_select_rows, dnk_cl_residual, dnk_cl_gate, dnk_cl_activation,
    dnk_cl_rope_angles, dnk_cl_rope, dnk_cl_rms_norm, dnk_cl_layer_norm, dnk_cl_scale, dnk_cl_soft_cap;

/* NULL if the op has none. */
const dnk_cl_routine *dnk_cl_routine_find(const dnk_op *op);

/* A value as rows of a fixed width. A value of rank 1, such as the tokens, has a width of 1. */
typedef struct dnk_cl_shape {
    dnk_cl_rows rows; /* DNK_CL_NEW or DNK_CL_WANTED; a kernel finds their count at step->rows[rows]. */
    size_t most_rows;
    size_t width;
} dnk_cl_shape;

/* DNK_UNSUPPORTED for a value of any other shape. */
dnk_status dnk_cl_shape_of(const dnk_cl_builder *builder, const dnk_value *value, dnk_cl_shape *out, dnk_error *err);

/* Copies the launch, with its strings and arguments. Builds its program if need be, and checks its work-group's size
 * against the kernel's limit. */
dnk_status dnk_cl_add_launch(dnk_cl_builder *builder, const dnk_cl_launch *launch, dnk_error *err);

/* For tuning: runs a launch that is not for a segment on `rows` rows of whatever the buffers hold, and gives the least
 * of a few timings. The launch is not added. */
dnk_status dnk_cl_time_launch(dnk_cl_builder *builder, const dnk_cl_launch *launch, size_t rows, uint64_t *out_ns,
                              dnk_error *err);

/* Lends a buffer of at least `bytes`, which keeps nothing from one node to the next. `index` is under
 * DNK_CL_SCRATCH_COUNT. */
dnk_status dnk_cl_scratch(dnk_cl_builder *builder, size_t index, size_t bytes, cl_mem *out, dnk_error *err);

/* Hands a buffer or an image to the program, which releases the latest first. On failure it is released at once. */
dnk_status dnk_cl_keep(dnk_cl_builder *builder, cl_mem memory, dnk_error *err);

#endif
