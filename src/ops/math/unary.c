/* Functions of one number. Floats are computed in double and rounded once. */
#include <math.h>

#include "ops/math/operands.h"

static dnk_status infer_float(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_dtype(node, 0, DNK_FLOATS, err));
    return dnk_infer_broadcast(graph, node, node->inputs[0]->type.dtype, err);
}

static dnk_status infer_number(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_dtype(node, 0, DNK_NUMBERS, err));
    return dnk_infer_broadcast(graph, node, node->inputs[0]->type.dtype, err);
}

/* `whole` serves the integer types, if the op takes them. It gets an element's bits, and whether it is below zero. */
static inline dnk_status map(const dnk_call *call, double (*real)(double), uint64_t (*whole)(uint64_t, bool),
                             dnk_error *err) {
    (void)err;
    const dnk_tensor *x = call->inputs[0];
    const dnk_tensor *y = call->outputs[0];
    const size_t count = dnk_tensor_count(x);
    if (x->dtype == DNK_F32) {
        const float *in = x->data;
        float *out = y->data;
        for (size_t i = 0; i < count; i++) out[i] = (float)real(in[i]);
    } else if (!whole || dnk_dtype_is_float(x->dtype)) {
        for (size_t i = 0; i < count; i++) dnk_store_real(y, i, real(dnk_load_real(x, i)));
    } else {
        for (size_t i = 0; i < count; i++) {
            const int64_t value = dnk_load_int(x, i);
            dnk_store_int(y, i, (int64_t)whole((uint64_t)value, dnk_int_less(x->dtype, value, 0)));
        }
    }
    return DNK_OK;
}

static double negative(double x) {
    return -x;
}

static double sign(double x) {
    return isnan(x) ? x : (double)((x > 0) - (x < 0));
}

static double relu(double x) {
    return x < 0 ? 0 : x;
}

static double reciprocal(double x) {
    return 1 / x;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

static uint64_t neg_int(uint64_t x, bool below_zero) {
    (void)below_zero;
    return 0 - x;
}

static uint64_t abs_int(uint64_t x, bool below_zero) {
    return below_zero ? 0 - x : x;
}

static uint64_t sign_int(uint64_t x, bool below_zero) {
    return below_zero ? UINT64_MAX : x != 0;
}

static uint64_t relu_int(uint64_t x, bool below_zero) {
    return below_zero ? 0 : x;
}

static dnk_status run_neg(const dnk_call *call, dnk_error *err) {
    return map(call, negative, neg_int, err);
}

static dnk_status run_abs(const dnk_call *call, dnk_error *err) {
    return map(call, fabs, abs_int, err);
}

static dnk_status run_sign(const dnk_call *call, dnk_error *err) {
    return map(call, sign, sign_int, err);
}

static dnk_status run_relu(const dnk_call *call, dnk_error *err) {
    return map(call, relu, relu_int, err);
}

static dnk_status run_sqrt(const dnk_call *call, dnk_error *err) {
    return map(call, sqrt, NULL, err);
}

static dnk_status run_reciprocal(const dnk_call *call, dnk_error *err) {
    return map(call, reciprocal, NULL, err);
}

static dnk_status run_exp(const dnk_call *call, dnk_error *err) {
    return map(call, exp, NULL, err);
}

static dnk_status run_log(const dnk_call *call, dnk_error *err) {
    return map(call, log, NULL, err);
}

static dnk_status run_sin(const dnk_call *call, dnk_error *err) {
    return map(call, sin, NULL, err);
}

static dnk_status run_cos(const dnk_call *call, dnk_error *err) {
    return map(call, cos, NULL, err);
}

static dnk_status run_tanh(const dnk_call *call, dnk_error *err) {
    return map(call, tanh, NULL, err);
}

static dnk_status run_erf(const dnk_call *call, dnk_error *err) {
    return map(call, erf, NULL, err);
}

static dnk_status run_sigmoid(const dnk_call *call, dnk_error *err) {
    return map(call, sigmoid, NULL, err);
}

static dnk_status run_softplus(const dnk_call *call, dnk_error *err) {
    return map(call, softplus, NULL, err);
}

static dnk_status run_floor(const dnk_call *call, dnk_error *err) {
    return map(call, floor, NULL, err);
}

static dnk_status run_ceil(const dnk_call *call, dnk_error *err) {
    return map(call, ceil, NULL, err);
}

static dnk_status run_round(const dnk_call *call, dnk_error *err) {
    return map(call, nearbyint, NULL, err);
}

#define UNARY(op_name, rule, kernel) \
    { .name = (op_name), .min_inputs = 1, .max_inputs = 1, .infer = (rule), .reference = (kernel) }

const dnk_op dnk_op_neg = UNARY("Neg", infer_number, run_neg);
const dnk_op dnk_op_abs = UNARY("Abs", infer_number, run_abs);
const dnk_op dnk_op_sign = UNARY("Sign", infer_number, run_sign);
const dnk_op dnk_op_relu = UNARY("Relu", infer_number, run_relu);
const dnk_op dnk_op_sqrt = UNARY("Sqrt", infer_float, run_sqrt);
const dnk_op dnk_op_reciprocal = UNARY("Reciprocal", infer_float, run_reciprocal);
const dnk_op dnk_op_exp = UNARY("Exp", infer_float, run_exp);
const dnk_op dnk_op_log = UNARY("Log", infer_float, run_log);
const dnk_op dnk_op_sin = UNARY("Sin", infer_float, run_sin);
const dnk_op dnk_op_cos = UNARY("Cos", infer_float, run_cos);
const dnk_op dnk_op_tanh = UNARY("Tanh", infer_float, run_tanh);
const dnk_op dnk_op_erf = UNARY("Erf", infer_float, run_erf);
const dnk_op dnk_op_sigmoid = UNARY("Sigmoid", infer_float, run_sigmoid);
const dnk_op dnk_op_softplus = UNARY("Softplus", infer_float, run_softplus);
const dnk_op dnk_op_floor = UNARY("Floor", infer_float, run_floor);
const dnk_op dnk_op_ceil = UNARY("Ceil", infer_float, run_ceil);
const dnk_op dnk_op_round = UNARY("Round", infer_float, run_round);
