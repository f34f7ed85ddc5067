#include "ops/model/formulas.h"
#include "ops/model/shapes.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_linear_attrs *attrs = node->attrs;
    dnk_type gate;
    DNK_TRY(dnk_expect_activation(attrs->activation, err));
    DNK_TRY(dnk_infer_projection(graph, node, DNK_LINEAR_WEIGHTS, &gate, err));
    DNK_TRY(dnk_infer_projection(graph, node, DNK_GATED_UP, &node->outputs[0]->type, err));
    return dnk_expect_type(graph, node->outputs[0], "the up projection", &gate, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_linear_attrs *attrs = call->attrs;
    const dnk_tensor *y = call->outputs[0];
    for (size_t row = 0; row < dnk_tensor_rows(y); row++) {
        const dnk_linear_row x = dnk_linear_row_at(call, row);
        for (size_t channel = 0; channel < dnk_tensor_width(y); channel++) {
            const double gate =
                dnk_activate((dnk_activation)attrs->activation, dnk_project(call, &x, DNK_LINEAR_WEIGHTS, channel));
            dnk_tensor_row(y, row)[channel] = (float)(gate * dnk_project(call, &x, DNK_GATED_UP, channel));
        }
    }
    return DNK_OK;
}

const dnk_op dnk_op_gated_linear = {.name = "GatedLinear",
                                    .min_inputs = 2,
                                    .max_inputs = DNK_GATED_BIAS + 1,
                                    .matrix_inputs = 1U << DNK_LINEAR_WEIGHTS | 1U << DNK_GATED_UP,
                                    .row_inputs = 1U << DNK_LINEAR_X,
                                    .fields = dnk_linear_fields,
                                    .attrs_size = sizeof(dnk_linear_attrs),
                                    .infer = infer,
                                    .reference = reference};
