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

    struct dnk_frame_axis *axes; /* Those whose size is not constant, in the order of the nodes. */
    size_t axis_count, axis_capacity;
    /* By symbol: the axes that are sized when a node has measured it. One more entry has those that binding sizes. */
    struct dnk_frame_stage *stages;
    dnk_region activations;
    dnk_arena arena;
} dnk_frame;

/* `bounds` has a range for each symbol. The graph is tidy and outlives the frame. Free it after a failure too. */
dnk_status dnk_frame_create(const dnk_graph *graph, const dnk_range *bounds, dnk_frame *out, dnk_error *err);
void dnk_frame_free(dnk_frame *frame);

/* Sets the symbols that stand for elements of inputs, from their data. Then sizes each tensor from `symbols`, which
 * must lie within the bounds. Sizes after a node that measures its data are left to dnk_frame_run. */
dnk_status dnk_frame_bind(dnk_frame *frame, dnk_error *err);

/* Runs a node's reference kernel on its entry of `calls`, after its `measure` hook. A failure names the node. */
dnk_status dnk_frame_run(dnk_frame *frame, const dnk_node *node, const dnk_call *call, dnk_error *err);

#endif
