/* An op's emitter is a file in ops/, and a row of the table in emit.c. */
#ifndef DNK_EXPORT_WINDOWS_EMIT_H
#define DNK_EXPORT_WINDOWS_EMIT_H

#include "export/windows/builder.h"
#include "ops/model.h"

typedef struct dnk_emitter {
    const dnk_op *op;
    /* Once for the export: what the node needs besides matrices to multiply by. May be NULL. */
    dnk_status (*plan)(dnk_windows *windows, const dnk_node *node, dnk_error *err);
    /* Once for each graph: sets the edge of each result. NULL for an op whose results are lookups. */
    void (*emit)(dnk_builder *builder, const dnk_node *node);
} dnk_emitter;

extern const dnk_emitter dnk_emitter_embedding, dnk_emitter_rope_angles, dnk_emitter_select_rows, dnk_emitter_rms_norm,
    dnk_emitter_layer_norm, dnk_emitter_activation, dnk_emitter_residual, dnk_emitter_gate, dnk_emitter_linear,
    dnk_emitter_gated_linear, dnk_emitter_split_linear, dnk_emitter_rope, dnk_emitter_attention, dnk_emitter_scale,
    dnk_emitter_soft_cap;

/* NULL if the op has none. */
const dnk_emitter *dnk_emitter_find(const dnk_op *op);

/* An activation, a lookup or a constant vector. NULL if the node lacks that input. */
const dnk_edge *dnk_emit_input(dnk_builder *builder, const dnk_node *node, size_t index);
const dnk_edge *dnk_emit_value(dnk_builder *builder, const dnk_value *value);

/* The factor by which a value's edge differs from it. It is 1 unless headroom.c knows that the node at hand heeds it.
 */
float dnk_emit_level(const dnk_builder *builder, const dnk_value *value);

static inline void dnk_emit_result(dnk_builder *builder, const dnk_node *node, size_t index, const dnk_edge *edge) {
    builder->edges[node->outputs[index]->id] = edge;
}

/* ---- What fused ops share with the plain ones ---- */

const dnk_edge *dnk_emit_normalized(dnk_builder *builder, const dnk_value *input, const dnk_edge *gain, float epsilon);
const dnk_edge *dnk_emit_activated(dnk_canvas *canvas, const dnk_edge *x, dnk_activation kind);
const dnk_edge *dnk_emit_scaled(dnk_canvas *canvas, const dnk_edge *x, float factor);
const dnk_edge *dnk_emit_capped(dnk_canvas *canvas, const dnk_edge *x, float cap);

/* Between [1,S,heads * size] and [1,heads,S,size]. */
const dnk_edge *dnk_emit_heads(dnk_canvas *canvas, const dnk_edge *rows, size_t size);
const dnk_edge *dnk_emit_rows(dnk_canvas *canvas, const dnk_edge *heads);

/* RoPE on such heads, by cos and sin [1,S,pairs]. */
const dnk_edge *dnk_emit_turned(dnk_canvas *canvas, const dnk_edge *heads, const dnk_edge *cos, const dnk_edge *sin,
                                bool interleaved);

/* How far a masked score lies below any real one, where scores are integers. Its weight is then under 2^-46. */
#define DNK_MASK_MARGIN 32.0F

#endif
