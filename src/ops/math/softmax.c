/* Softmax = exp(x - max) / sum(exp(x - max)). A line that is all minus infinity becomes NaN. */
#include <math.h>

#include "ops/math/operands.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    (void)graph;
    const dnk_softmax_attrs *attrs = node->attrs;
    size_t axis = 0;
    node->outputs[0]->type = node->inputs[0]->type;
    DNK_TRY(dnk_resolve_axis(attrs->axis, node->inputs[0]->type.rank, &axis, err));
    return dnk_expect_dtype(node, 0, DNK_FLOATS, err);
}

static void softmax_f32(const float *x, float *y, size_t count) {
    float most = -INFINITY;
    for (size_t i = 0; i < count; i++) most = x[i] > most ? x[i] : most;
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        y[i] = expf(x[i] - most);
        sum += y[i];
    }
    const double scale = 1 / sum;
    for (size_t i = 0; i < count; i++) y[i] = (float)(y[i] * scale);
}

/* ONNX defines Softmax as five ops in the type of x, so every step is rounded to it. */
static void softmax_line(const dnk_tensor *x, const dnk_tensor *y, dnk_lines lines, size_t start) {
    const size_t end = start + lines.length * lines.stride;
    double most = -INFINITY;
    for (size_t at = start; at < end; at += lines.stride) most = fmax(most, dnk_load_real(x, at));
    double sum = 0;
    for (size_t at = start; at < end; at += lines.stride) {
        dnk_store_real(y, at, exp(dnk_round_to(x->dtype, dnk_load_real(x, at) - most)));
        sum += dnk_load_real(y, at);
    }
    const double rounded = dnk_round_to(x->dtype, sum);
    if (isfinite(rounded)) sum = rounded;
    for (size_t at = start; at < end; at += lines.stride) dnk_store_real(y, at, dnk_load_real(y, at) / sum);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_softmax_attrs *attrs = call->attrs;
    const dnk_tensor *x = call->inputs[0];
    const dnk_tensor *y = call->outputs[0];
    const dnk_lines lines = dnk_lines_of(x, dnk_axis_index(attrs->axis, x->rank));
    for (size_t line = 0; line < lines.count; line++) {
        const size_t start = dnk_line_start(lines, line);
        if (x->dtype == DNK_F32 && lines.stride == 1) {
            softmax_f32((const float *)x->data + start, (float *)y->data + start, lines.length);
        } else {
            softmax_line(x, y, lines, start);
        }
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_softmax_attrs, axis, INT), {0}};
static const dnk_softmax_attrs defaults = {.axis = -1};

const dnk_op dnk_op_softmax = {.name = "Softmax",
                               .min_inputs = 1,
                               .max_inputs = 1,
                               .fields = fields,
                               .attrs_size = sizeof(dnk_softmax_attrs),
                               .defaults = &defaults,
                               .infer = infer,
                               .reference = reference};
