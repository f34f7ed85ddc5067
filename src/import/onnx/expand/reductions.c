/* The reductions that are a ReduceSum with a step before or after it, and LogSoftmax. 16-bit floats go through F32. */
#include "import/onnx/expand/build.h"

/* The node's axes were an attribute before opset 18. */
static dnk_value *sum_of(dnk_composite *node, dnk_value *terms) {
    dnk_reduce_attrs attrs = {.keepdims = dnk_attribute_int(node, "keepdims", 1)};
    dnk_value *axes = dnk_operand(node, 1);
    if (node->opset >= 18) {
        attrs.noop_with_empty_axes = dnk_attribute_int(node, "noop_with_empty_axes", 0);
    } else if (!axes) {
        const dnk_ints listed = dnk_attribute_ints(node, "axes");
        if (listed.count > 0) axes = dnk_int_vector(node->graph, listed.items, listed.count);
    }
    return DNK_FOLD(node->graph, &dnk_op_reduce_sum, node->name, &attrs, terms, axes);
}

static dnk_value *sum_of_squares(dnk_composite *node) {
    dnk_value *x = dnk_emit_widen(node, node->inputs[0]);
    return sum_of(node, DNK_EMIT(node, mul, x, x));
}

static dnk_status give(const dnk_composite *node, dnk_value *y) {
    dnk_result_set(node, 0, dnk_emit_cast(node, y, node->inputs[0]->type.dtype));
    return DNK_OK;
}

static dnk_status expect_floats(const dnk_composite *node, dnk_error *err) {
    const dnk_dtype dtype = node->inputs[0]->type.dtype;
    if (dnk_dtype_is_float(dtype)) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "it is supported only for floats, not for %s", dnk_dtype_name(dtype));
}

dnk_status dnk_expand_reduce_l1(dnk_composite *node, dnk_error *err) {
    (void)err;
    return give(node, sum_of(node, DNK_EMIT(node, abs, node->inputs[0])));
}

dnk_status dnk_expand_reduce_sum_square(dnk_composite *node, dnk_error *err) {
    (void)err;
    return give(node, sum_of_squares(node));
}

dnk_status dnk_expand_reduce_l2(dnk_composite *node, dnk_error *err) {
    DNK_TRY(expect_floats(node, err));
    return give(node, DNK_EMIT(node, sqrt, sum_of_squares(node)));
}

dnk_status dnk_expand_reduce_log_sum(dnk_composite *node, dnk_error *err) {
    DNK_TRY(expect_floats(node, err));
    return give(node, DNK_EMIT(node, log, sum_of(node, dnk_emit_widen(node, node->inputs[0]))));
}

/* The maximum comes off first, or large scores would round away the small difference that is the result. Before
 * opset 13, it works on all the axes from `axis` on as one. */
dnk_status dnk_expand_log_softmax(dnk_composite *node, dnk_error *err) {
    const bool flattens = node->opset < 13;
    const size_t rank = node->inputs[0]->type.rank;
    size_t axis = 0;
    DNK_TRY(expect_floats(node, err));
    DNK_TRY(dnk_resolve_axis(dnk_attribute_int(node, "axis", flattens ? 1 : -1), rank, &axis, err));
    dnk_value *axes = dnk_emit_axes(node, axis, flattens ? rank : axis + 1);
    dnk_value *x = dnk_emit_widen(node, node->inputs[0]);
    x = DNK_EMIT(node, sub, x, DNK_EMIT(node, reduce_max, x, axes));
    return give(node, DNK_EMIT(node, sub, x, DNK_EMIT(node, reduce_log_sum_exp, x, axes)));
}
