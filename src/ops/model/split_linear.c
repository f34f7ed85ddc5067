#include "ops/model/formulas.h"
#include "ops/model/shapes.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    if (node->output_count != (node->input_count > DNK_SPLIT_WEIGHTS_3 ? 3 : 2)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "it needs one output for each of its matrices");
    }
    for (size_t part = 0; part < node->output_count; part++) {
        DNK_TRY(dnk_infer_projection(graph, node, dnk_split_weights(part), &node->outputs[part]->type, err));
    }
    return DNK_OK;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    for (size_t row = 0; row < dnk_tensor_rows(call->outputs[0]); row++) {
        const dnk_linear_row x = dnk_linear_row_at(call, row);
        for (size_t part = 0; part < call->output_count; part++) {
            const dnk_tensor *y = call->outputs[part];
            for (size_t channel = 0; channel < dnk_tensor_width(y); channel++) {
                dnk_tensor_row(y, row)[channel] = (float)dnk_project(call, &x, dnk_split_weights(part), channel);
            }
        }
    }
    return DNK_OK;
}

const dnk_op dnk_op_split_linear = {.name = "SplitLinear",
                                    .min_inputs = 2,
                                    .max_inputs = DNK_LINEAR_MAX_INPUTS,
                                    .max_outputs = 3,
                                    .matrix_inputs = 1U << DNK_LINEAR_WEIGHTS | 1U << DNK_SPLIT_WEIGHTS_2 |
                                                     1U << DNK_SPLIT_WEIGHTS_3,
                                    .row_inputs = 1U << DNK_LINEAR_X,
                                    .fields = dnk_linear_fields,
                                    .attrs_size = sizeof(dnk_linear_attrs),
                                    .infer = infer,
                                    .reference = reference};
