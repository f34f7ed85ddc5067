/* ScatterND. The primitive lacks the reduction "mean", which is a scattered sum over a scattered count. */
#include "import/onnx/expand/build.h"

enum { DATA, INDICES, UPDATES };

static dnk_value *scatter(const dnk_composite *node, const char *reduction, dnk_value *data, dnk_value *updates) {
    const dnk_scatter_nd_attrs attrs = {reduction};
    return DNK_FOLD(node->graph, &dnk_op_scatter_nd, node->name, &attrs, data, node->inputs[INDICES], updates);
}

static dnk_value *ones_like(const dnk_composite *node, size_t input, dnk_dtype dtype) {
    const dnk_type *type = &node->inputs[input]->type;
    return dnk_expand_to(node->graph, node->name, dnk_scalar(node->graph, dtype, 1), type->rank, type->dims);
}

typedef struct division {
    dnk_value *quotient; /* Rounded down. */
    dnk_value *rest;
} division;

static division divide(const dnk_composite *node, dnk_value *a, dnk_value *b) {
    dnk_value *rest = DNK_EMIT(node, mod, a, b);
    return (division){DNK_EMIT(node, div, DNK_EMIT(node, sub, a, rest), b), rest};
}

/* Rounds down. The upper and lower 32 bits are summed apart and meet in a long division, so that no sum overflows. */
static dnk_value *integer_mean(const dnk_composite *node, dnk_value *data, dnk_value *updates, dnk_value *counts) {
    dnk_value *base = dnk_int_scalar(node->graph, INT64_C(1) << 32);
    const division old = divide(node, data, base);
    const division fresh = divide(node, updates, base);
    const division upper = divide(node, scatter(node, "add", old.quotient, fresh.quotient), counts);
    dnk_value *lower = scatter(node, "add", old.rest, fresh.rest);
    lower = DNK_EMIT(node, div, DNK_EMIT(node, add, DNK_EMIT(node, mul, upper.rest, base), lower), counts);
    return DNK_EMIT(node, add, DNK_EMIT(node, mul, upper.quotient, base), lower);
}

static dnk_status expand_mean(const dnk_composite *node, dnk_error *err) {
    const dnk_dtype dtype = node->inputs[DATA]->type.dtype;
    const dnk_dtype wide = dnk_dtype_is_float(dtype) ? DNK_F64 : DNK_I64;
    if (dtype == DNK_BOOL || dtype == DNK_U64) {
        return dnk_fail(err, DNK_UNSUPPORTED, "the reduction 'mean' is not supported for %s", dnk_dtype_name(dtype));
    }
    dnk_value *data = dnk_emit_cast(node, node->inputs[DATA], wide);
    dnk_value *updates = dnk_emit_cast(node, node->inputs[UPDATES], wide);
    dnk_value *ones = ones_like(node, DATA, wide);
    dnk_value *counts = scatter(node, "add", ones, ones_like(node, UPDATES, wide));
    dnk_value *mean = wide == DNK_I64 ? integer_mean(node, data, updates, counts)
                                      : DNK_EMIT(node, div, scatter(node, "add", data, updates), counts);
    dnk_result_set(node, 0, dnk_emit_cast(node, mean, dtype));
    return DNK_OK;
}

dnk_status dnk_expand_scatter_nd(dnk_composite *node, dnk_error *err) {
    const dnk_str reduction = dnk_attribute_text(node, "reduction", "none");
    if (dnk_str_is(reduction, "mean")) return expand_mean(node, err);
    const char *name = dnk_arena_string(&node->graph->arena, reduction);
    if (!name) return dnk_fail_memory(err);
    dnk_result_set(node, 0, scatter(node, name, node->inputs[DATA], node->inputs[UPDATES]));
    return DNK_OK;
}
