/* Passes over a graph. Each takes a tidy graph and leaves one. */
#ifndef DNK_PASSES_PASSES_H
#define DNK_PASSES_PASSES_H

#include "base/buffer.h"
#include "graph/graph.h"

/* Moves SelectRows ahead of the ops that work row by row, so that they skip the rows that nobody wants. */
dnk_status dnk_pass_hoist_rows(dnk_graph *graph, dnk_error *err);

/* Folds gating, residuals, norms and RoPE into the linear and attention ops. */
dnk_status dnk_pass_fuse(dnk_graph *graph, dnk_error *err);

/* Both of those, in order; then the verifier. */
dnk_status dnk_pass_optimize(dnk_graph *graph, dnk_error *err);

/* The longest context that leaves a model's RoPE as it is for short texts. For most, that is their limit. */
size_t dnk_original_context(const dnk_graph *graph);

/* Turns each RopeByLength into the RopeAngles of a text of `context` tokens, resolves each PickByLength alike, lowers
 * the graph's limit to what those serve, and says so in `notes`. The context is within that limit; 0 is the original
 * one. Other graphs stay as they are. */
dnk_status dnk_pass_fix_rope(dnk_graph *graph, size_t context, dnk_buffer *notes, dnk_error *err);

/* Sets each matrix's `packing`; no weight is read until the graph is written. A NULL `format` is "auto": quantized
 * weights stay as they are, and float ones become q8 below half a billion parameters and q4 above. A `group` of 0 is
 * the format's default. Under a 4-bit format, the embedding and the head get 8 bits. Tables of positions stay floats,
 * and so does, under "auto", a float embedding among quantized layers. */
dnk_status dnk_pass_quantize(dnk_graph *graph, const dnk_format *format, size_t group, dnk_error *err);

/* The node that makes the logits, but for their scale and cap. May be NULL. */
dnk_node *dnk_graph_head(const dnk_graph *graph);

/* What a node's matrices are for. Where one has several uses, the last of these decides. */
typedef enum dnk_matrix_role {
    DNK_LAYER_MATRIX,
    DNK_TOKEN_TABLE,    /* The embedding and the head: each of their channels is a token. */
    DNK_POSITION_TABLE, /* Learned positions, or RoPE's angles. A token reads one row, so fewer bits gain no speed. */
    DNK_MATRIX_ROLES
} dnk_matrix_role;
dnk_matrix_role dnk_matrix_role_of(const dnk_graph *graph, const dnk_node *node);

/* Changes whenever a pass or a quantizer would give another packed model, so that cached ones are made again. */
enum { DNK_PASSES_REVISION = 5 };

enum { DNK_WEIGHTS_NAME_BYTES = 128 };

typedef struct dnk_weights_summary {
    uint64_t parameters;
    uint64_t bytes;           /* Of the constants and, as `packing` says, of the matrices. */
    const dnk_format *format; /* With `group`: the layers' packing, or q4 if calibrated. NULL without a matrix. */
    size_t group;
    const dnk_format *changed;         /* That of some quantized matrix which its packing does not keep, or NULL. */
    bool mixed;                        /* Some format is one that only GGUF has. */
    char name[DNK_WEIGHTS_NAME_BYTES]; /* Of `format` or, if `mixed`, of each one, the most used first. */
} dnk_weights_summary;

dnk_status dnk_weights_summarize(const dnk_graph *graph, dnk_weights_summary *out, dnk_error *err);

#endif
