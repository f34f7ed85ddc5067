/* Raising: from ONNX's primitives to model-level ops, wherever the two are proven equal. */
#ifndef DNK_PASSES_RAISE_H
#define DNK_PASSES_RAISE_H

#include "graph/graph.h"

enum { DNK_PORT_KEY, DNK_PORT_VALUE };

/* The keys and the values of one layer, as a file passes them from step to step. */
typedef struct dnk_cache_port {
    dnk_value *past[2];    /* Inputs of the graph, F32 [1, heads, past, head_size]. */
    dnk_value *present[2]; /* Outputs of the graph. */
    bool was_half;         /* The file computes in F16, whose lowest number hides a key there. */
} dnk_cache_port;

/* Raises what it can, and leaves a tidy graph. A graph with ports is a decoder (graph/decoder.h): each port becomes a
 * slot, and its inputs and outputs are removed; one whose present is not its past and then the new rows is refused.
 * Proofs rely on graph->context_limit, unless it is 0, and a table of positions with fewer rows lowers it. */
dnk_status dnk_pass_raise(dnk_graph *graph, const dnk_cache_port *ports, size_t count, dnk_error *err);

#endif
