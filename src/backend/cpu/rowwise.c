/* The routines of ops that work on one row at a time, where fusion has left them alone. */
#include <math.h>

#include "backend/cpu/routine.h"
#include "base/size.h"

static void run_rms_norm(const dnk_cpu_context *context, const dnk_call *call) {
    const dnk_norm_attrs *attrs = call->attrs;
    const dnk_tensor *x = call->inputs[0];
    const dnk_tensor *gain = call->inputs[1];
    for (size_t row = 0; dnk_worker_claim(context->worker, dnk_tensor_rows(x), &row);) {
        for (size_t first = 0; first < dnk_tensor_width(x); first += gain->dims[0]) {
            context->kernels->normalize(dnk_tensor_row(x, row) + first, gain->data, gain->dims[0], attrs->epsilon,
                                        dnk_tensor_row(call->outputs[0], row) + first);
        }
    }
}

/* Separate sums, so that the loop vectorises. */
static float mean_of(const float *x, size_t count) {
    enum { LANES = 16 };
    float sums[LANES] = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) sums[lane] += x[i + lane];
    }
    float sum = 0;
    for (; i < count; i++) sum += x[i];
    for (size_t lane = 0; lane < LANES; lane++) sum += sums[lane];
    return sum / (float)count;
}

static dnk_status prepare_layer_norm(const dnk_graph *graph, const dnk_call *call, const dnk_kernels *kernels,
                                     dnk_cpu_scratch *out, dnk_error *err) {
    (void)graph, (void)kernels, (void)err;
    out->own = call->inputs[1]->dims[0] * sizeof(float);
    return DNK_OK;
}

/* The RMS norm of a row less its mean. */
static void run_layer_norm(const dnk_cpu_context *context, const dnk_call *call) {
    const dnk_norm_attrs *attrs = call->attrs;
    const size_t width = dnk_tensor_width(call->inputs[0]);
    const dnk_tensor *shift = dnk_call_input(call, 2);
    const float *bias = shift ? shift->data : NULL;
    float *centred = (void *)context->own;
    for (size_t row = 0; dnk_worker_claim(context->worker, dnk_tensor_rows(call->inputs[0]), &row);) {
        const float *x = dnk_tensor_row(call->inputs[0], row);
        float *y = dnk_tensor_row(call->outputs[0], row);
        const float mean = mean_of(x, width);
        for (size_t i = 0; i < width; i++) centred[i] = x[i] - mean;
        context->kernels->normalize(centred, call->inputs[1]->data, width, attrs->epsilon, y);
        for (size_t i = 0; bias && i < width; i++) y[i] += bias[i];
    }
}

void dnk_cpu_activate(const dnk_kernels *kernels, int64_t kind, const float *x, const float *up, size_t count,
                      float *out) {
    if (kind == DNK_SILU) {
        kernels->swish(x, up, count, 1, 0, out);
    } else if (kind == DNK_GELU_TANH) {
        const float linear = 2 * sqrtf((float)M_2_PI); /* (1 + tanh(u)) / 2 is sigmoid(2u). */
        kernels->swish(x, up, count, linear, linear * 0.044715F, out);
    } else {
        for (size_t i = 0; i < count; i++) out[i] = x[i] / 2 * (1 + erff(x[i] * (float)M_SQRT1_2)) * (up ? up[i] : 1);
    }
}

static void run_activation(const dnk_cpu_context *context, const dnk_call *call) {
    const dnk_activation_attrs *attrs = call->attrs;
    const dnk_tensor *x = call->inputs[0];
    for (size_t row = 0; dnk_worker_claim(context->worker, dnk_tensor_rows(x), &row);) {
        dnk_cpu_activate(context->kernels, attrs->kind, dnk_tensor_row(x, row), NULL, dnk_tensor_width(x),
                         dnk_tensor_row(call->outputs[0], row));
    }
}

/* Claims a piece of a tensor's elements, whatever its rows: one row of logits is work enough for every thread. */
static bool claim_piece(const dnk_cpu_context *context, const dnk_tensor *x, size_t *first, size_t *count) {
    enum { PIECE = 8192 };
    const size_t total = dnk_tensor_count(x);
    size_t piece = 0;
    if (!dnk_worker_claim(context->worker, dnk_divide_up(total, PIECE), &piece)) return false;
    *first = piece * PIECE;
    *count = dnk_min(PIECE, total - *first);
    return true;
}

static void run_scale(const dnk_cpu_context *context, const dnk_call *call) {
    const float factor = ((const dnk_scale_attrs *)call->attrs)->factor;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    for (size_t first = 0, count = 0; claim_piece(context, call->inputs[0], &first, &count);) {
        for (size_t i = first; i < first + count; i++) y[i] = x[i] * factor;
    }
}

static void run_soft_cap(const dnk_cpu_context *context, const dnk_call *call) {
    const dnk_soft_cap_attrs *attrs = call->attrs;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    for (size_t first = 0, count = 0; claim_piece(context, call->inputs[0], &first, &count);) {
        context->kernels->soft_cap(x + first, count, attrs->cap, y + first);
    }
}

const dnk_cpu_routine dnk_cpu_scale = {.op = &dnk_op_scale, .run = run_scale};
const dnk_cpu_routine dnk_cpu_soft_cap = {.op = &dnk_op_soft_cap, .run = run_soft_cap};
const dnk_cpu_routine dnk_cpu_rms_norm = {.op = &dnk_op_rms_norm, .run = run_rms_norm};
const dnk_cpu_routine dnk_cpu_layer_norm = {
    .op = &dnk_op_layer_norm, .prepare = prepare_layer_norm, .run = run_layer_norm};
const dnk_cpu_routine dnk_cpu_activation = {.op = &dnk_op_activation, .run = run_activation};
