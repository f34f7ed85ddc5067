#include "ops/model/shapes.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    size_t width = 0;
    DNK_TRY(dnk_expect_rows(graph, node->inputs[0], "x", &width, err));
    const dnk_type *rows = &node->inputs[1]->type;
    if (rows->dtype != DNK_I32 || rows->rank != 1) {
        return dnk_fail(err, DNK_INVALID_MODEL, "rows must be an I32 vector");
    }
    node->outputs[0]->type = (dnk_type){DNK_F32, 2, {rows->dims[0], dnk_dim_constant(graph->dims, (int64_t)width)}};
    return DNK_OK;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *x = call->inputs[0];
    const int32_t *rows = call->inputs[1]->data;
    const size_t count = dnk_tensor_rows(x);
    for (size_t i = 0; i < call->inputs[1]->dims[0]; i++) {
        if (rows[i] < 0 || (size_t)rows[i] >= count) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "row %d is not among %zu", rows[i], count);
        }
        memcpy(dnk_tensor_row(call->outputs[0], i), dnk_tensor_row(x, (size_t)rows[i]),
               dnk_tensor_width(x) * sizeof(float));
    }
    return DNK_OK;
}

const dnk_op dnk_op_select_rows = {
    .name = "SelectRows", .min_inputs = 2, .max_inputs = 2, .infer = infer, .reference = reference};
