/* Comparisons and logic. Each op is the set of relations between two elements for which it is true. */
#include "ops/math/operands.h"

/* NaN stands in none of the first three. Two bools are EQUAL if both are false, and otherwise BOTH_TRUE. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, BOTH_TRUE = 8 };

static dnk_status infer_equal(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_alike(node, 0, DNK_ANY_DTYPE, err));
    return dnk_infer_broadcast(graph, node, DNK_BOOL, err);
}

static dnk_status infer_order(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_alike(node, 0, DNK_NUMBERS, err));
    return dnk_infer_broadcast(graph, node, DNK_BOOL, err);
}

static dnk_status infer_logic(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_alike(node, 0, DNK_BOOLS, err));
    return dnk_infer_broadcast(graph, node, DNK_BOOL, err);
}

static unsigned relation(const dnk_tensor *a, size_t i, const dnk_tensor *b, size_t k) {
    if (dnk_dtype_is_float(a->dtype)) {
        const double x = dnk_load_real(a, i);
        const double y = dnk_load_real(b, k);
        return (x < y ? LESS : 0U) | (x == y ? EQUAL : 0U) | (x > y ? GREATER : 0U);
    }
    const int64_t x = dnk_load_int(a, i);
    const int64_t y = dnk_load_int(b, k);
    if (x == y) return a->dtype == DNK_BOOL && x ? BOTH_TRUE : EQUAL;
    return dnk_int_less(a->dtype, x, y) ? LESS : GREATER;
}

static dnk_status compare(const dnk_call *call, unsigned accepted, dnk_error *err) {
    uint8_t *y = call->outputs[0]->data;
    dnk_walk walk;
    DNK_TRY(dnk_walk_broadcast(&walk, call->outputs[0], call->inputs, 2, err));
    for (; walk.length > 0; dnk_walk_next(&walk)) {
        for (size_t i = 0; i < walk.length; i++) {
            const unsigned found =
                relation(call->inputs[0], dnk_walk_at(&walk, 0, i), call->inputs[1], dnk_walk_at(&walk, 1, i));
            y[walk.position + i] = (found & accepted) != 0;
        }
    }
    return DNK_OK;
}

static dnk_status run_equal(const dnk_call *call, dnk_error *err) {
    return compare(call, EQUAL | BOTH_TRUE, err);
}

static dnk_status run_less(const dnk_call *call, dnk_error *err) {
    return compare(call, LESS, err);
}

static dnk_status run_less_or_equal(const dnk_call *call, dnk_error *err) {
    return compare(call, LESS | EQUAL, err);
}

static dnk_status run_greater(const dnk_call *call, dnk_error *err) {
    return compare(call, GREATER, err);
}

static dnk_status run_greater_or_equal(const dnk_call *call, dnk_error *err) {
    return compare(call, GREATER | EQUAL, err);
}

static dnk_status run_and(const dnk_call *call, dnk_error *err) {
    return compare(call, BOTH_TRUE, err);
}

static dnk_status run_or(const dnk_call *call, dnk_error *err) {
    return compare(call, LESS | GREATER | BOTH_TRUE, err);
}

static dnk_status run_xor(const dnk_call *call, dnk_error *err) {
    return compare(call, LESS | GREATER, err);
}

const dnk_op dnk_op_equal = {
    .name = "Equal", .min_inputs = 2, .max_inputs = 2, .infer = infer_equal, .reference = run_equal};
const dnk_op dnk_op_less = {
    .name = "Less", .min_inputs = 2, .max_inputs = 2, .infer = infer_order, .reference = run_less};
const dnk_op dnk_op_less_or_equal = {
    .name = "LessOrEqual", .min_inputs = 2, .max_inputs = 2, .infer = infer_order, .reference = run_less_or_equal};
const dnk_op dnk_op_greater = {
    .name = "Greater", .min_inputs = 2, .max_inputs = 2, .infer = infer_order, .reference = run_greater};
const dnk_op dnk_op_greater_or_equal = {.name = "GreaterOrEqual",
                                        .min_inputs = 2,
                                        .max_inputs = 2,
                                        .infer = infer_order,
                                        .reference = run_greater_or_equal};
const dnk_op dnk_op_and = {.name = "And", .min_inputs = 2, .max_inputs = 2, .infer = infer_logic, .reference = run_and};
const dnk_op dnk_op_or = {.name = "Or", .min_inputs = 2, .max_inputs = 2, .infer = infer_logic, .reference = run_or};
const dnk_op dnk_op_xor = {.name = "Xor", .min_inputs = 2, .max_inputs = 2, .infer = infer_logic, .reference = run_xor};
