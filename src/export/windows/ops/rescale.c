/* Scale and SoftCap. */
#include "export/windows/emit.h"

const dnk_edge *dnk_emit_scaled(dnk_canvas *canvas, const dnk_edge *x, float factor) {
    return dnk_canvas_binary(canvas, "Mul", x, dnk_canvas_reals(canvas, &factor, 1));
}

const dnk_edge *dnk_emit_capped(dnk_canvas *canvas, const dnk_edge *x, float cap) {
    const dnk_grid unit = {DNK_U16, 0x1p-15F, DNK_U16_ZERO}; /* The only one that the NPU takes for a Tanh. */
    const dnk_operation bend = {"Tanh", .inputs = {dnk_emit_scaled(canvas, x, 1 / cap)}};
    return dnk_emit_scaled(canvas, dnk_canvas_compute_on(canvas, &bend, unit), cap);
}

static void emit_scale(dnk_builder *builder, const dnk_node *node) {
    const dnk_scale_attrs *attrs = node->attrs;
    const dnk_edge *x = dnk_emit_input(builder, node, 0);
    const float factor = attrs->factor * dnk_emit_level(builder, node->outputs[0]);
    dnk_emit_result(builder, node, 0, dnk_emit_scaled(&builder->canvas, x, factor));
}

static void emit_soft_cap(dnk_builder *builder, const dnk_node *node) {
    const dnk_soft_cap_attrs *attrs = node->attrs;
    const dnk_edge *x = dnk_emit_input(builder, node, 0);
    dnk_emit_result(builder, node, 0, dnk_emit_capped(&builder->canvas, x, attrs->cap));
}

const dnk_emitter dnk_emitter_scale = {&dnk_op_scale, .emit = emit_scale};
const dnk_emitter dnk_emitter_soft_cap = {&dnk_op_soft_cap, .emit = emit_soft_cap};
