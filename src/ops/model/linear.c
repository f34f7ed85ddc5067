#include "base/size.h"
#include "ops/model/formulas.h"
#include "ops/model/shapes.h"

dnk_status dnk_infer_projection(dnk_graph *graph, const dnk_node *node, size_t weights, dnk_type *out, dnk_error *err) {
    const dnk_value *x = dnk_input(node, DNK_LINEAR_X);
    const dnk_value *value = dnk_input(node, weights);
    size_t depth = 0;
    if (!value) return dnk_fail(err, DNK_INVALID_MODEL, "input %zu is missing", weights);
    DNK_TRY(dnk_expect_rows(graph, x, "x", &depth, err));
    if (value->matrix->depth != depth) {
        return dnk_fail(err, DNK_INVALID_MODEL, "rows of %zu meet weights of depth %zu", depth, value->matrix->depth);
    }
    DNK_TRY(dnk_expect_vector(graph, dnk_input(node, DNK_LINEAR_GAIN), "the gain", depth, err));
    DNK_TRY(dnk_expect_vector(graph, dnk_input(node, weights + 1), "the bias", value->matrix->channels, err));
    *out = dnk_type_with_width(graph, &x->type, value->matrix->channels);
    return DNK_OK;
}

dnk_linear_row dnk_linear_row_at(const dnk_call *call, size_t row) {
    const dnk_linear_attrs *attrs = call->attrs;
    const dnk_tensor *x = call->inputs[DNK_LINEAR_X];
    const dnk_tensor *gain = dnk_call_input(call, DNK_LINEAR_GAIN);
    const float *values = dnk_tensor_row(x, row);
    if (!gain) return (dnk_linear_row){values, NULL, 1};
    return (dnk_linear_row){values, gain->data, dnk_rms_factor(values, dnk_tensor_width(x), attrs->epsilon)};
}

double dnk_project(const dnk_call *call, const dnk_linear_row *row, size_t weights, size_t channel) {
    const dnk_matrix *matrix = call->inputs[weights]->matrix;
    const dnk_tensor *bias = dnk_call_input(call, weights + 1);
    double sum = 0;
    for (size_t first = 0; first < matrix->depth; first += DNK_MAX_GROUP) {
        float part[DNK_MAX_GROUP];
        const size_t count = dnk_min(DNK_MAX_GROUP, matrix->depth - first);
        dnk_matrix_read(matrix, channel, first, count, part);
        for (size_t i = 0; i < count; i++) {
            sum += (double)row->x[first + i] * (row->gain ? row->gain[first + i] : 1) * part[i];
        }
    }
    return sum * row->factor + (bias ? ((const float *)bias->data)[channel] : 0);
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_value *residual = dnk_input(node, DNK_LINEAR_RESIDUAL);
    DNK_TRY(dnk_infer_projection(graph, node, DNK_LINEAR_WEIGHTS, &node->outputs[0]->type, err));
    return residual ? dnk_expect_type(graph, residual, "the residual", &node->outputs[0]->type, err) : DNK_OK;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_tensor *residual = dnk_call_input(call, DNK_LINEAR_RESIDUAL);
    const dnk_tensor *y = call->outputs[0];
    for (size_t row = 0; row < dnk_tensor_rows(y); row++) {
        const dnk_linear_row x = dnk_linear_row_at(call, row);
        for (size_t channel = 0; channel < dnk_tensor_width(y); channel++) {
            const double product = dnk_project(call, &x, DNK_LINEAR_WEIGHTS, channel);
            dnk_tensor_row(y, row)[channel] =
                (float)(product + (residual ? dnk_tensor_row(residual, row)[channel] : 0));
        }
    }
    return DNK_OK;
}

const dnk_field dnk_linear_fields[] = {
    DNK_FIELD(dnk_linear_attrs, epsilon, FLOAT), DNK_FIELD(dnk_linear_attrs, activation, INT), {0}};

const dnk_op dnk_op_linear = {.name = "Linear",
                              .min_inputs = 2,
                              .max_inputs = DNK_LINEAR_RESIDUAL + 1,
                              .matrix_inputs = 1U << DNK_LINEAR_WEIGHTS,
                              .row_inputs = 1U << DNK_LINEAR_X | 1U << DNK_LINEAR_RESIDUAL,
                              .fields = dnk_linear_fields,
                              .attrs_size = sizeof(dnk_linear_attrs),
                              .infer = infer,
                              .reference = reference};
