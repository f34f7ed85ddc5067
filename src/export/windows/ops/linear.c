/* The three linear ops. */
#include "export/windows/emit.h"
#include "tensor/nbits.h"

static const dnk_edge *multiply(dnk_builder *builder, const dnk_edge *x, const dnk_stored *stored) {
    dnk_canvas *canvas = &builder->canvas;
    const dnk_matrix *matrix = &stored->matrix;
    const dnk_weight_edges weights = dnk_builder_weights(builder, stored);
    const dnk_shape shape = DNK_SHAPE(1, builder->step.size, matrix->channels);
    if (matrix->layout == &dnk_layout_nbits) {
        const dnk_operation product = {"MatMulNBits",
                                       "com.microsoft",
                                       {x, weights.data, weights.scales, weights.zeros},
                                       {DNK_INT_ATTRIBUTE("K", matrix->depth), DNK_INT_ATTRIBUTE("N", matrix->channels),
                                        DNK_INT_ATTRIBUTE("bits", stored->bits),
                                        DNK_INT_ATTRIBUTE("block_size", matrix->group)},
                                       shape};
        return dnk_canvas_compute(canvas, &product);
    }
    const dnk_operation dequantize = {"DequantizeLinear", .inputs = {weights.data, weights.scales},
                                      .attributes = {DNK_INT_ATTRIBUTE("axis", 1)}};
    const dnk_edge *reals =
        weights.scales ? dnk_canvas_raw(canvas, &dequantize, DNK_F32) : dnk_canvas_cast(canvas, weights.data, DNK_F32);
    return dnk_canvas_compute(canvas, &(dnk_operation){"MatMul", .inputs = {x, reals}, .shape = shape});
}

/* The product with the weights at input number `weights`, plus their bias. */
static const dnk_edge *project(dnk_builder *builder, const dnk_node *node, const dnk_edge *x, size_t weights) {
    const dnk_edge *y = multiply(builder, x, builder->windows->values[node->inputs[weights]->id].stored);
    const dnk_edge *bias = dnk_emit_input(builder, node, weights + 1);
    return bias ? dnk_canvas_binary(&builder->canvas, "Add", y, bias) : y;
}

static const dnk_edge *normalized_x(dnk_builder *builder, const dnk_node *node) {
    const dnk_linear_attrs *attrs = node->attrs;
    const dnk_edge *x = dnk_emit_input(builder, node, DNK_LINEAR_X);
    const dnk_edge *gain = dnk_emit_input(builder, node, DNK_LINEAR_GAIN);
    return gain ? dnk_emit_normalized(builder, node->inputs[DNK_LINEAR_X], gain, attrs->epsilon) : x;
}

static void emit_linear(dnk_builder *builder, const dnk_node *node) {
    const dnk_edge *y = project(builder, node, normalized_x(builder, node), DNK_LINEAR_WEIGHTS);
    const dnk_edge *residual = dnk_emit_input(builder, node, DNK_LINEAR_RESIDUAL);
    dnk_emit_result(builder, node, 0, residual ? dnk_canvas_binary(&builder->canvas, "Add", residual, y) : y);
}

static void emit_gated(dnk_builder *builder, const dnk_node *node) {
    const dnk_linear_attrs *attrs = node->attrs;
    const dnk_edge *x = normalized_x(builder, node);
    const dnk_edge *gate = project(builder, node, x, DNK_LINEAR_WEIGHTS);
    gate = dnk_emit_activated(&builder->canvas, gate, (dnk_activation)attrs->activation);
    const dnk_edge *up = project(builder, node, x, DNK_GATED_UP);
    dnk_emit_result(builder, node, 0, dnk_canvas_binary(&builder->canvas, "Mul", gate, up));
}

static void emit_split(dnk_builder *builder, const dnk_node *node) {
    const dnk_edge *x = normalized_x(builder, node);
    for (size_t part = 0; part < node->output_count; part++) {
        dnk_emit_result(builder, node, part, project(builder, node, x, dnk_split_weights(part)));
    }
}

const dnk_emitter dnk_emitter_linear = {&dnk_op_linear, .emit = emit_linear};
const dnk_emitter dnk_emitter_gated_linear = {&dnk_op_gated_linear, .emit = emit_gated};
const dnk_emitter dnk_emitter_split_linear = {&dnk_op_split_linear, .emit = emit_split};
