/* Gelu and its approximations. 16-bit floats go through F32, as 1 + erf(x) would otherwise lose all of a small result.
 */
#include <math.h>

#include "import/onnx/expand/build.h"

/* erf(x / sqrt(2)) */
static dnk_value *exact_curve(const dnk_composite *node, dnk_value *x) {
    return DNK_EMIT(node, erf, dnk_emit_with(node, &dnk_op_div, x, sqrt(2)));
}

/* tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)) */
static dnk_value *tanh_curve(const dnk_composite *node, dnk_value *x) {
    dnk_value *cubic = dnk_emit_scale(node, dnk_emit_with(node, &dnk_op_pow, x, 3), 0.044715);
    return DNK_EMIT(node, tanh, dnk_emit_scale(node, DNK_EMIT(node, add, x, cubic), 0.7978845608028654));
}

/* x / 2 * (1 + curve(x)), where x is the first input plus the second, if there is one. */
static dnk_status gelu(const dnk_composite *node, dnk_value *(*curve)(const dnk_composite *, dnk_value *)) {
    dnk_value *x = dnk_emit_widen(node, dnk_emit_plus(node, node->inputs[0], dnk_operand(node, 1)));
    dnk_value *half = dnk_emit_scale(node, x, 0.5);
    dnk_value *y = DNK_EMIT(node, mul, half, dnk_emit_with(node, &dnk_op_add, curve(node, x), 1));
    dnk_result_set(node, 0, dnk_emit_cast(node, y, node->inputs[0]->type.dtype));
    return DNK_OK;
}

dnk_status dnk_expand_gelu(dnk_composite *node, dnk_error *err) {
    const dnk_str kind = dnk_attribute_text(node, "approximate", "none");
    if (dnk_str_is(kind, "none")) return gelu(node, exact_curve);
    if (dnk_str_is(kind, "tanh")) return gelu(node, tanh_curve);
    return dnk_fail(err, DNK_UNSUPPORTED, "approximate = '%.*s' is not supported", DNK_STR_ARG(kind));
}

dnk_status dnk_expand_bias_gelu(dnk_composite *node, dnk_error *err) {
    (void)err;
    return gelu(node, exact_curve);
}

dnk_status dnk_expand_fast_gelu(dnk_composite *node, dnk_error *err) {
    (void)err;
    return gelu(node, tanh_curve);
}

/* x * sigmoid(alpha * x) */
dnk_status dnk_expand_quick_gelu(dnk_composite *node, dnk_error *err) {
    (void)err;
    dnk_value *x = node->inputs[0];
    dnk_value *gate = DNK_EMIT(node, sigmoid, dnk_emit_scale(node, x, dnk_attribute_real(node, "alpha", 1.702F)));
    dnk_result_set(node, 0, DNK_EMIT(node, mul, x, gate));
    return DNK_OK;
}
