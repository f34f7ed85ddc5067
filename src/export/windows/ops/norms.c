/* Each norm is one ONNX node. Spelled out in arithmetic it would square its input, which overflows the NPU's fp16. */
#include "export/windows/emit.h"

static const dnk_edge *normalize(dnk_canvas *canvas, const char *type, const dnk_edge *x, const dnk_edge *gain,
                                 float epsilon) {
    const dnk_operation norm = {type, .inputs = {x, gain},
                                .attributes = {DNK_INT_ATTRIBUTE("axis", -1), DNK_FLOAT_ATTRIBUTE("epsilon", epsilon)}};
    return dnk_canvas_compute(canvas, &norm);
}

const dnk_edge *dnk_emit_normalized(dnk_builder *builder, const dnk_value *input, const dnk_edge *gain, float epsilon) {
    dnk_canvas *canvas = &builder->canvas;
    const dnk_edge *x = dnk_emit_value(builder, input);
    const float level = dnk_emit_level(builder, input);
    const dnk_shape rows = x->shape;
    const size_t size = gain->shape.dims[0];
    /* Heads become rows: the NPU accepts a norm of [1,64,4,32] and computes it wrongly. */
    x = dnk_canvas_reshape(canvas, x, DNK_SHAPE(1, rows.dims[1] * (rows.dims[2] / size), size));
    return dnk_canvas_reshape(canvas, normalize(canvas, "RMSNormalization", x, gain, epsilon * level * level), rows);
}

static const dnk_edge *gain_at(dnk_builder *builder, const dnk_value *gain, float level) {
    dnk_tensor vector;
    if (level == 1 || !dnk_value_tensor(gain, &vector)) return dnk_emit_value(builder, gain);
    float *values = dnk_arena_copy(&builder->canvas.arena, vector.data, vector.dims[0], sizeof *values);
    if (!values) return dnk_canvas_fail_memory(&builder->canvas);
    for (size_t i = 0; i < vector.dims[0]; i++) values[i] *= level;
    return dnk_canvas_reals(&builder->canvas, values, vector.dims[0]);
}

static void emit_rms_norm(dnk_builder *builder, const dnk_node *node) {
    const dnk_norm_attrs *attrs = node->attrs;
    const dnk_edge *gain = gain_at(builder, node->inputs[1], dnk_emit_level(builder, node->outputs[0]));
    dnk_emit_result(builder, node, 0, dnk_emit_normalized(builder, node->inputs[0], gain, attrs->epsilon));
}

static void emit_layer_norm(dnk_builder *builder, const dnk_node *node) {
    const dnk_norm_attrs *attrs = node->attrs;
    const dnk_edge *x = dnk_emit_input(builder, node, 0);
    const dnk_edge *gain = dnk_emit_input(builder, node, 1);
    const dnk_edge *bias = dnk_emit_input(builder, node, 2);
    const dnk_edge *y = normalize(&builder->canvas, "LayerNormalization", x, gain, attrs->epsilon);
    dnk_emit_result(builder, node, 0, bias ? dnk_canvas_binary(&builder->canvas, "Add", y, bias) : y);
}

const dnk_emitter dnk_emitter_rms_norm = {&dnk_op_rms_norm, .emit = emit_rms_norm};
const dnk_emitter dnk_emitter_layer_norm = {&dnk_op_layer_norm, .emit = emit_layer_norm};
