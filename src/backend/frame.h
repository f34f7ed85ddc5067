/* A graph laid out in host memory: a tensor for each value and a call for each node. The reference and CPU back ends
 * both run on one. A run sets the symbols and the ports' data, and binds; it derives no shape and allocates nothing. */
#ifndef DNK_BACKEND_FRAME_H
#define DNK_BACKEND_FRAME_H

#include "graph/op.h"
#include "platform/memory.h"

typedef struct dnk_frame {
    const dnk_graph *graph;
    int64_t *symbols;
    dnk_range *bounds;   /* What the arena was planned for. */
    dnk_tensor *tensors; /* By value id. */
    dnk_call *calls;     /* In the order of the nodes. */

    struct dnk_frame_axis *axes; /* Those whose size is not constant. */
    size_t axis_count, axis_capacity;
    dnk_region activations;
    dnk_arena arena;
} dnk_frame;

/* `bounds` has a range for each symbol. The graph is tidy and outlives the frame. Free it after a failure too. */
dnk_status dnk_frame_create(const dnk_graph *graph, const dnk_range *bounds, dnk_frame *out, dnk_error *err);
void dnk_frame_free(dnk_frame *frame);

/* Sizes each tensor from `symbols`, which must lie within the bounds. */
dnk_status dnk_frame_bind(dnk_frame *frame, dnk_error *err);

#endif
