#include <math.h>

#include "ops/model/formulas.h"
#include "ops/model/shapes.h"

double dnk_rms_factor(const float *x, size_t size, float epsilon) {
    double squares = 0;
    for (size_t i = 0; i < size; i++) squares += (double)x[i] * x[i];
    return 1 / sqrt(squares / (double)size + epsilon);
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    size_t width = 0;
    size_t size = 0;
    DNK_TRY(dnk_expect_rows(graph, node->inputs[0], "x", &width, err));
    DNK_TRY(dnk_expect_rows(graph, node->inputs[1], "the gain", &size, err));
    DNK_TRY(dnk_expect_vector(graph, node->inputs[1], "the gain", size, err));
    if (size == 0 || width % size != 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "a gain of %zu does not divide rows of %zu", size, width);
    }
    node->outputs[0]->type = node->inputs[0]->type;
    return DNK_OK;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_norm_attrs *attrs = call->attrs;
    const float *x = call->inputs[0]->data;
    const float *gain = call->inputs[1]->data;
    float *y = call->outputs[0]->data;
    const size_t size = call->inputs[1]->dims[0];
    const size_t count = dnk_tensor_count(call->inputs[0]);
    for (size_t first = 0; first < count; first += size) {
        const double factor = dnk_rms_factor(x + first, size, attrs->epsilon);
        for (size_t i = 0; i < size; i++) y[first + i] = (float)(x[first + i] * factor * gain[i]);
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_norm_attrs, epsilon, FLOAT), {0}};

const dnk_op dnk_op_rms_norm = {.name = "RMSNorm",
                                .min_inputs = 2,
                                .max_inputs = 2,
                                .row_inputs = 1U << 0,
                                .fields = fields,
                                .attrs_size = sizeof(dnk_norm_attrs),
                                .infer = infer,
                                .reference = reference};
