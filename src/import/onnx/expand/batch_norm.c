/* BatchNormalization, for inference: (x - mean) * scale / sqrt(variance + epsilon) + bias, by channel. */
#include "import/onnx/expand/build.h"

enum { X, SCALE, BIAS, MEAN, VARIANCE };

/* A vector, in the type of x and shaped to broadcast along its axis 1. An x of one axis has one channel. */
static dnk_value *by_channel(const dnk_composite *node, size_t input, const dnk_type *x) {
    const size_t rank = x->rank > 1 ? x->rank - 1 : 1;
    const dnk_dim *dims[DNK_MAX_RANK] = {0};
    for (size_t axis = 0; axis < rank; axis++) dims[axis] = dnk_fixed(node, 1);
    if (x->rank > 1) dims[0] = x->dims[1];
    return dnk_reshape_to(node->graph, dnk_emit_cast(node, node->inputs[input], x->dtype), rank, dims);
}

dnk_status dnk_expand_batch_norm(dnk_composite *node, dnk_error *err) {
    if (node->opset < 7) return dnk_fail(err, DNK_UNSUPPORTED, "it needs opset 7 or later");
    DNK_TRY(dnk_attribute_fixed(node, "training_mode", 0, err));
    DNK_TRY(dnk_attribute_fixed(node, "spatial", 1, err));
    dnk_attribute_real(node, "momentum", 0); /* Concerns training alone. */
    DNK_TRY(dnk_operand_rank(node, X, 1, DNK_MAX_RANK, err));
    for (size_t input = SCALE; input <= VARIANCE; input++) DNK_TRY(dnk_operand_rank(node, input, 1, 1, err));

    dnk_value *x = dnk_emit_widen(node, node->inputs[X]);
    if (!x) return dnk_graph_status(node->graph, err);
    dnk_value *variance = by_channel(node, VARIANCE, &x->type);
    variance = dnk_emit_with(node, &dnk_op_add, variance, dnk_attribute_real(node, "epsilon", 1e-5F));
    dnk_value *deviation = DNK_EMIT(node, sqrt, variance);
    dnk_value *factor = DNK_EMIT(node, div, by_channel(node, SCALE, &x->type), deviation);
    dnk_value *y = DNK_EMIT(node, mul, DNK_EMIT(node, sub, x, by_channel(node, MEAN, &x->type)), factor);
    y = DNK_EMIT(node, add, y, by_channel(node, BIAS, &x->type));
    dnk_result_set(node, 0, dnk_emit_cast(node, y, node->inputs[X]->type.dtype));
    return DNK_OK;
}
