/* Arithmetic on two or more operands. Floats are computed in double, and integers in 64 bits that wrap around. */
#include <math.h>

#include "ops/math/operands.h"

enum { MAX_OPERANDS = 4096 };

typedef enum operation { ADD, SUB, MUL, DIV, POW, FLOOR_MOD, TRUNCATED_MOD, MIN, MAX } operation;

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_alike(node, 0, DNK_NUMBERS, err));
    return dnk_infer_broadcast(graph, node, node->inputs[0]->type.dtype, err);
}

static dnk_status infer_pow(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_dtype(node, 0, DNK_FLOATS | 1 << DNK_I32 | 1 << DNK_I64, err));
    DNK_TRY(dnk_expect_dtype(node, 1, DNK_NUMBERS, err));
    return dnk_infer_broadcast(graph, node, node->inputs[0]->type.dtype, err);
}

static double floor_mod(double a, double b) {
    const double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double apply_real(operation op, double a, double b) {
    switch (op) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case POW: return b == 2 ? a * a : pow(a, b);
    case FLOOR_MOD: return floor_mod(a, b);
    case TRUNCATED_MOD: return fmod(a, b);
    case MIN: return a < b || isnan(a) ? a : b;
    default: return a > b || isnan(a) ? a : b;
    }
}

/* `dtype` is the exponent's. A negative power rounds toward zero. */
static uint64_t power(dnk_dtype dtype, int64_t base, int64_t exponent) {
    if (dnk_int_less(dtype, exponent, 0) && base != 1 && base != -1) return 0;
    uint64_t result = 1;
    uint64_t square = (uint64_t)base;
    for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, square *= square) {
        if (rest & 1U) result *= square;
    }
    return result;
}

static uint64_t divide(operation op, dnk_dtype dtype, int64_t a, int64_t b) {
    if (b == 0) return 0;
    if (dtype == DNK_U64) return op == DIV ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b;
    if (b == -1) return op == DIV ? 0 - (uint64_t)a : 0;
    if (op == DIV) return (uint64_t)(a / b);
    const int64_t rest = a % b;
    return (uint64_t)(op == FLOOR_MOD && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest);
}

static int64_t apply_int(operation op, dnk_dtype dtype, int64_t a, int64_t b) {
    switch (op) {
    case ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case SUB: return (int64_t)((uint64_t)a - (uint64_t)b);
    case MUL: return (int64_t)((uint64_t)a * (uint64_t)b);
    case POW: return (int64_t)power(dtype, a, b);
    case MIN: return dnk_int_less(dtype, a, b) ? a : b;
    case MAX: return dnk_int_less(dtype, a, b) ? b : a;
    default: return (int64_t)divide(op, dtype, a, b);
    }
}

/* Called with a literal operation, so that the loop holds nothing else. */
static inline void run_f32(operation op, const dnk_walk *walk, const float *a, const float *b, float *y) {
    for (size_t i = 0; i < walk->length; i++) {
        y[walk->position + i] = (float)apply_real(op, a[dnk_walk_at(walk, 0, i)], b[dnk_walk_at(walk, 1, i)]);
    }
}

static void run(operation op, const dnk_walk *walk, const dnk_tensor *a, const dnk_tensor *b, const dnk_tensor *y) {
    if (a->dtype == DNK_F32 && b->dtype == DNK_F32) {
        switch (op) {
        case ADD: run_f32(ADD, walk, a->data, b->data, y->data); return;
        case SUB: run_f32(SUB, walk, a->data, b->data, y->data); return;
        case MUL: run_f32(MUL, walk, a->data, b->data, y->data); return;
        case DIV: run_f32(DIV, walk, a->data, b->data, y->data); return;
        default: run_f32(op, walk, a->data, b->data, y->data); return;
        }
    }
    const bool real = dnk_dtype_is_float(a->dtype) || dnk_dtype_is_float(b->dtype);
    for (size_t i = 0; i < walk->length; i++) {
        const size_t left = dnk_walk_at(walk, 0, i);
        const size_t right = dnk_walk_at(walk, 1, i);
        if (real) {
            dnk_store_real(y, walk->position + i, apply_real(op, dnk_load_real(a, left), dnk_load_real(b, right)));
        } else {
            dnk_store_int(y, walk->position + i,
                          apply_int(op, b->dtype, dnk_load_int(a, left), dnk_load_int(b, right)));
        }
    }
}

/* Combines the first two inputs, and then the result so far with each further one. */
static dnk_status combine(const dnk_call *call, operation op, dnk_error *err) {
    const dnk_tensor *y = call->outputs[0];
    if (call->input_count == 1) dnk_copy_elements(call->inputs[0], y);
    for (size_t next = 1; next < call->input_count; next++) {
        const dnk_tensor *pair[] = {next == 1 ? call->inputs[0] : y, call->inputs[next]};
        dnk_walk walk;
        DNK_TRY(dnk_walk_broadcast(&walk, y, pair, 2, err));
        for (; walk.length > 0; dnk_walk_next(&walk)) run(op, &walk, pair[0], pair[1], y);
    }
    return DNK_OK;
}

static dnk_status run_add(const dnk_call *call, dnk_error *err) {
    return combine(call, ADD, err);
}

static dnk_status run_sub(const dnk_call *call, dnk_error *err) {
    return combine(call, SUB, err);
}

static dnk_status run_mul(const dnk_call *call, dnk_error *err) {
    return combine(call, MUL, err);
}

static dnk_status run_div(const dnk_call *call, dnk_error *err) {
    return combine(call, DIV, err);
}

static dnk_status run_pow(const dnk_call *call, dnk_error *err) {
    return combine(call, POW, err);
}

static dnk_status run_min(const dnk_call *call, dnk_error *err) {
    return combine(call, MIN, err);
}

static dnk_status run_max(const dnk_call *call, dnk_error *err) {
    return combine(call, MAX, err);
}

static dnk_status run_mod(const dnk_call *call, dnk_error *err) {
    const dnk_mod_attrs *attrs = call->attrs;
    return combine(call, attrs->fmod ? TRUNCATED_MOD : FLOOR_MOD, err);
}

static const dnk_field mod_fields[] = {DNK_FIELD(dnk_mod_attrs, fmod, INT), {0}};

const dnk_op dnk_op_add = {.name = "Add", .min_inputs = 2, .max_inputs = 2, .infer = infer, .reference = run_add};
const dnk_op dnk_op_sub = {.name = "Sub", .min_inputs = 2, .max_inputs = 2, .infer = infer, .reference = run_sub};
const dnk_op dnk_op_mul = {.name = "Mul", .min_inputs = 2, .max_inputs = 2, .infer = infer, .reference = run_mul};
const dnk_op dnk_op_div = {.name = "Div", .min_inputs = 2, .max_inputs = 2, .infer = infer, .reference = run_div};
const dnk_op dnk_op_pow = {.name = "Pow", .min_inputs = 2, .max_inputs = 2, .infer = infer_pow, .reference = run_pow};
const dnk_op dnk_op_mod = {.name = "Mod",
                           .min_inputs = 2,
                           .max_inputs = 2,
                           .fields = mod_fields,
                           .attrs_size = sizeof(dnk_mod_attrs),
                           .infer = infer,
                           .reference = run_mod};
const dnk_op dnk_op_min = {
    .name = "Min", .min_inputs = 1, .max_inputs = MAX_OPERANDS, .infer = infer, .reference = run_min};
const dnk_op dnk_op_max = {
    .name = "Max", .min_inputs = 1, .max_inputs = MAX_OPERANDS, .infer = infer, .reference = run_max};
const dnk_op dnk_op_sum = {
    .name = "Sum", .min_inputs = 1, .max_inputs = MAX_OPERANDS, .infer = infer, .reference = run_add};
