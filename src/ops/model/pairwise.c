/* Residual and Gate, which differ only in their operator. */
#include "ops/model/shapes.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    size_t width = 0;
    DNK_TRY(dnk_expect_rows(graph, node->inputs[0], "the first operand", &width, err));
    node->outputs[0]->type = node->inputs[0]->type;
    return dnk_expect_type(graph, node->inputs[1], "the second operand", &node->inputs[0]->type, err);
}

static dnk_status combine(const dnk_call *call, bool multiply) {
    const float *a = call->inputs[0]->data;
    const float *b = call->inputs[1]->data;
    float *y = call->outputs[0]->data;
    const size_t count = dnk_tensor_count(call->inputs[0]);
    for (size_t i = 0; i < count; i++) y[i] = multiply ? a[i] * b[i] : a[i] + b[i];
    return DNK_OK;
}

static dnk_status add(const dnk_call *call, dnk_error *err) {
    (void)err;
    return combine(call, false);
}

static dnk_status multiply(const dnk_call *call, dnk_error *err) {
    (void)err;
    return combine(call, true);
}

const dnk_op dnk_op_residual = {
    .name = "Residual", .min_inputs = 2, .max_inputs = 2, .row_inputs = 3, .infer = infer, .reference = add};
const dnk_op dnk_op_gate = {
    .name = "Gate", .min_inputs = 2, .max_inputs = 2, .row_inputs = 3, .infer = infer, .reference = multiply};
