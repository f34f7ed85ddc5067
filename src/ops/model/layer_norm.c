#include <math.h>

#include "ops/model/shapes.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    size_t width = 0;
    DNK_TRY(dnk_expect_rows(graph, node->inputs[0], "x", &width, err));
    DNK_TRY(dnk_expect_vector(graph, node->inputs[1], "the gain", width, err));
    node->outputs[0]->type = node->inputs[0]->type;
    return dnk_expect_vector(graph, dnk_input(node, 2), "the bias", width, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_norm_attrs *attrs = call->attrs;
    const size_t width = dnk_tensor_width(call->inputs[0]);
    const float *gain = call->inputs[1]->data;
    const dnk_tensor *bias = dnk_call_input(call, 2);
    for (size_t row = 0; row < dnk_tensor_rows(call->inputs[0]); row++) {
        const float *x = dnk_tensor_row(call->inputs[0], row);
        float *y = dnk_tensor_row(call->outputs[0], row);
        double mean = 0;
        double variance = 0;
        for (size_t i = 0; i < width; i++) mean += x[i] / (double)width;
        for (size_t i = 0; i < width; i++) variance += (x[i] - mean) * (x[i] - mean) / (double)width;
        const double factor = 1 / sqrt(variance + attrs->epsilon);
        for (size_t i = 0; i < width; i++) {
            y[i] = (float)((x[i] - mean) * factor * gain[i] + (bias ? ((const float *)bias->data)[i] : 0));
        }
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_norm_attrs, epsilon, FLOAT), {0}};

const dnk_op dnk_op_layer_norm = {.name = "LayerNorm",
                                  .min_inputs = 2,
                                  .max_inputs = 3,
                                  .row_inputs = 1U << 0,
                                  .fields = fields,
                                  .attrs_size = sizeof(dnk_norm_attrs),
                                  .infer = infer,
                                  .reference = reference};
