/* Gemm = alpha * A * B + beta * C, with A and B transposed first if asked. */
#include "import/onnx/expand/build.h"

/* Swaps the last two axes. */
static dnk_value *transposed(const dnk_composite *node, dnk_value *x) {
    const size_t rank = x->type.rank;
    if (rank < 2) return x;
    int64_t perm[DNK_MAX_RANK];
    for (size_t axis = 0; axis < rank; axis++) perm[axis] = (int64_t)(axis + 2 < rank ? axis : 2 * rank - 3 - axis);
    return dnk_transpose(node->graph, node->name, x, perm);
}

dnk_status dnk_expand_gemm(dnk_composite *node, dnk_error *err) {
    const float alpha = dnk_attribute_real(node, "alpha", 1);
    const float beta = dnk_attribute_real(node, "beta", 1);
    dnk_value *a = node->inputs[0];
    dnk_value *b = node->inputs[1];
    dnk_value *c = beta == 0 ? NULL : dnk_operand(node, 2);
    DNK_TRY(dnk_operand_rank(node, 1, 2, 2, err));
    DNK_TRY(dnk_operand_rank(node, 2, 0, a->type.rank, err));
    if (!dnk_dtype_is_float(a->type.dtype) && (alpha != 1 || (c && beta != 1))) {
        return dnk_fail(err, DNK_UNSUPPORTED, "alpha and beta are not supported for integers");
    }
    if (dnk_attribute_int(node, "transA", 0)) a = transposed(node, a);
    if (dnk_attribute_int(node, "transB", 0)) b = transposed(node, b);
    dnk_value *product = dnk_emit_scale(node, DNK_EMIT(node, mat_mul, a, b), alpha);
    dnk_result_set(node, 0, dnk_emit_plus(node, product, dnk_emit_scale(node, c, beta)));
    return DNK_OK;
}
