/* A small decoder that holds one node of a model, for the self-check. */
#ifndef DNK_BACKEND_OPENCL_PROBE_H
#define DNK_BACKEND_OPENCL_PROBE_H

#include "base/random.h"
#include "graph/graph.h"

/* The probe has the node's op, formats, depth and head shape, but few channels and at most two KV heads. Its rows and
 * vectors are seeded, and its logits are the sum of the node's results. It borrows the model's weights. Tokens must be
 * under *out_tokens. Destroy it after a failure too. */
dnk_status dnk_cl_probe_create(const dnk_graph *model, const dnk_node *node, dnk_graph **out, size_t *out_tokens,
                               dnk_error *err);

/* A hash that is the same, in any process, for nodes whose probes would differ only in their weights' values. */
uint64_t dnk_cl_probe_kind(const dnk_graph *model, const dnk_node *node);

/* A hash of those values. */
uint64_t dnk_cl_probe_weights(const dnk_node *node);

/* Values in about [-1, 1] that int8 holds exactly in any span of 16, so that integer products of them lose nothing. */
void dnk_cl_probe_fill(dnk_random *random, size_t rows, size_t width, float *out);

#endif
