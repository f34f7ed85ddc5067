#include <math.h>

#include "ops/model/shapes.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_soft_cap_attrs *attrs = node->attrs;
    if (!isfinite(attrs->cap) || attrs->cap <= 0) return dnk_fail(err, DNK_INVALID_MODEL, "the cap must be positive");
    return dnk_infer_same_rows(graph, node, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const double cap = ((const dnk_soft_cap_attrs *)call->attrs)->cap;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    const size_t count = dnk_tensor_count(call->inputs[0]);
    for (size_t i = 0; i < count; i++) y[i] = (float)(cap * tanh(x[i] / cap));
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_soft_cap_attrs, cap, FLOAT), {0}};

const dnk_op dnk_op_soft_cap = {.name = "SoftCap",
                                .min_inputs = 1,
                                .max_inputs = 1,
                                .row_inputs = 1U << 0,
                                .fields = fields,
                                .attrs_size = sizeof(dnk_soft_cap_attrs),
                                .infer = infer,
                                .reference = reference};
