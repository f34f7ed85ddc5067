/* Not, IsNaN and IsInf: tests of one element. */
#include <math.h>

#include "ops/math/operands.h"

enum { ZERO = 1, NOT_A_NUMBER = 2, LOWEST = 4, HIGHEST = 8 };

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_dtype(node, 0, node->op == &dnk_op_not ? DNK_BOOLS : DNK_FLOATS, err));
    return dnk_infer_broadcast(graph, node, DNK_BOOL, err);
}

static unsigned class_of(double x) {
    if (isinf(x)) return x < 0 ? LOWEST : HIGHEST;
    if (isnan(x)) return NOT_A_NUMBER;
    return x == 0 ? ZERO : 0;
}

static dnk_status classify(const dnk_call *call, unsigned accepted, dnk_error *err) {
    (void)err;
    uint8_t *y = call->outputs[0]->data;
    const size_t count = dnk_tensor_count(call->inputs[0]);
    for (size_t i = 0; i < count; i++) y[i] = (class_of(dnk_load_real(call->inputs[0], i)) & accepted) != 0;
    return DNK_OK;
}

static dnk_status run_not(const dnk_call *call, dnk_error *err) {
    return classify(call, ZERO, err);
}

static dnk_status run_is_nan(const dnk_call *call, dnk_error *err) {
    return classify(call, NOT_A_NUMBER, err);
}

static dnk_status run_is_inf(const dnk_call *call, dnk_error *err) {
    const dnk_is_inf_attrs *attrs = call->attrs;
    return classify(call, (attrs->detect_negative ? LOWEST : 0U) | (attrs->detect_positive ? HIGHEST : 0U), err);
}

static const dnk_field fields[] = {
    DNK_FIELD(dnk_is_inf_attrs, detect_negative, INT), DNK_FIELD(dnk_is_inf_attrs, detect_positive, INT), {0}};
static const dnk_is_inf_attrs defaults = {.detect_negative = 1, .detect_positive = 1};

const dnk_op dnk_op_not = {.name = "Not", .min_inputs = 1, .max_inputs = 1, .infer = infer, .reference = run_not};
const dnk_op dnk_op_is_nan = {
    .name = "IsNaN", .min_inputs = 1, .max_inputs = 1, .infer = infer, .reference = run_is_nan};
const dnk_op dnk_op_is_inf = {.name = "IsInf",
                              .min_inputs = 1,
                              .max_inputs = 1,
                              .fields = fields,
                              .attrs_size = sizeof defaults,
                              .defaults = &defaults,
                              .infer = infer,
                              .reference = run_is_inf};
