#include "export/windows/emit.h"

const dnk_edge *dnk_emit_activated(dnk_canvas *canvas, const dnk_edge *x, dnk_activation kind) {
    if (kind == DNK_SILU) {
        const dnk_grid unit = {DNK_U16, 0x1p-16F, 0}; /* The only one that the NPU takes for a Sigmoid. */
        const dnk_edge *gate = dnk_canvas_compute_on(canvas, &(dnk_operation){"Sigmoid", .inputs = {x}}, unit);
        return dnk_canvas_binary(canvas, "Mul", x, gate);
    }
    const dnk_onnx_attribute form = {"approximate", .type = DNK_ONNX_STRING,
                                     .text = dnk_str_of(kind == DNK_GELU_TANH ? "tanh" : "none")};
    return dnk_canvas_compute(canvas, &(dnk_operation){"Gelu", .inputs = {x}, .attributes = {form}});
}

static void emit(dnk_builder *builder, const dnk_node *node) {
    const dnk_activation_attrs *attrs = node->attrs;
    const dnk_edge *x = dnk_emit_input(builder, node, 0);
    dnk_emit_result(builder, node, 0, dnk_emit_activated(&builder->canvas, x, (dnk_activation)attrs->kind));
}

const dnk_emitter dnk_emitter_activation = {&dnk_op_activation, .emit = emit};
