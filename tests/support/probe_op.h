/* An op for tests of the graph's own machinery. It has every kind of attribute, and no kernel.
 *
 *     Probe(x [rows, ...], any?, any?, matrix?) -> up to three results, each F32 [rows, width] */
#ifndef DNK_TESTS_PROBE_OP_H
#define DNK_TESTS_PROBE_OP_H

#include "graph/op.h"

typedef struct probe_attrs {
    int64_t width;
    float scale;
    dnk_ints axes;
    const char *mode;
} probe_attrs;

extern const dnk_op probe_op;

/* A graph with the symbol new >= 1 and the input x, F32 [new, 4]. */
dnk_graph *probe_graph_create(void);

/* A small graph with a slot, a constant, a matrix, an absent input and a node with two results. */
dnk_graph *probe_graph_sample(void);

#endif
