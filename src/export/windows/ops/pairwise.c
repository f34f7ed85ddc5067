#include "export/windows/emit.h"

static void emit(dnk_builder *builder, const dnk_node *node) {
    const dnk_edge *a = dnk_emit_input(builder, node, 0);
    const dnk_edge *b = dnk_emit_input(builder, node, 1);
    dnk_emit_result(builder, node, 0,
                    dnk_canvas_binary(&builder->canvas, node->op == &dnk_op_gate ? "Mul" : "Add", a, b));
}

const dnk_emitter dnk_emitter_residual = {&dnk_op_residual, .emit = emit};
const dnk_emitter dnk_emitter_gate = {&dnk_op_gate, .emit = emit};
