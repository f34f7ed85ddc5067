/* QuantizeLinear and DequantizeLinear. The primitives take every type from their inputs, so the attributes that name
 * a type become Casts and zero points. */
#include "import/onnx/expand/build.h"

static dnk_value *emit(dnk_composite *node, const dnk_op *op, dnk_value *scale, dnk_value *zero_point) {
    const dnk_quantize_attrs attrs = {.axis = dnk_attribute_int(node, "axis", 1),
                                      .block_size = dnk_attribute_int(node, "block_size", 0)};
    return DNK_FOLD(node->graph, op, node->name, &attrs, node->inputs[0], scale, zero_point);
}

dnk_status dnk_expand_quantize_linear(dnk_composite *node, dnk_error *err) {
    dnk_value *zero_point = dnk_operand(node, 2);
    dnk_dtype codes = zero_point ? zero_point->type.dtype : DNK_U8;
    dnk_dtype precision = node->inputs[1]->type.dtype;
    DNK_TRY(dnk_attribute_dtype(node, "output_dtype", &codes, err));
    DNK_TRY(dnk_attribute_dtype(node, "precision", &precision, err));
    dnk_attribute_int(node, "saturate", 1); /* Concerns 8-bit floats alone. */
    if (zero_point && zero_point->type.dtype != codes) {
        return dnk_fail(err, DNK_INVALID_MODEL, "output_dtype is not the zero point's type");
    }
    if (!zero_point) zero_point = dnk_scalar(node->graph, codes, 0);
    dnk_result_set(node, 0,
                   emit(node, &dnk_op_quantize_linear, dnk_emit_cast(node, node->inputs[1], precision), zero_point));
    return DNK_OK;
}

dnk_status dnk_expand_dequantize_linear(dnk_composite *node, dnk_error *err) {
    dnk_value *scale = node->inputs[1];
    dnk_dtype result = scale->type.dtype;
    DNK_TRY(dnk_attribute_dtype(node, "output_dtype", &result, err));
    if (result != scale->type.dtype) scale = dnk_emit_widen(node, scale);
    dnk_result_set(node, 0,
                   dnk_emit_cast(node, emit(node, &dnk_op_dequantize_linear, scale, dnk_operand(node, 2)), result));
    return DNK_OK;
}
