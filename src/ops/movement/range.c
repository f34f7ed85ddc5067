#include <math.h>

#include "ops/math.h"
#include "ops/movement/indexing.h"

enum { START, LIMIT, DELTA, OPERANDS };

/* As ONNX Runtime counts: the difference is rounded to the element type. SIZE_MAX if there is no such count. */
static size_t count_reals(const dnk_tensor *const *operands) {
    double span = dnk_load_real(operands[LIMIT], 0) - dnk_load_real(operands[START], 0);
    if (operands[START]->dtype != DNK_F64) span = (float)span;
    const double delta = dnk_load_real(operands[DELTA], 0);
    const double count = ceil(span / delta);
    if (delta == 0 || !(count < (double)PTRDIFF_MAX)) return SIZE_MAX;
    return count > 0 ? (size_t)count : 0;
}

/* The one element as an expression, or NULL. A float has one if it is a whole constant or the Cast of an integer. */
static const dnk_dim *whole_number(dnk_graph *graph, const dnk_value *value) {
    if (dnk_made_by(value, &dnk_op_cast) && dnk_dtype_is_float(value->type.dtype)) {
        value = dnk_input(value->producer, 0);
        return value->elements ? value->elements[0] : NULL;
    }
    if (value->elements) return value->elements[0];
    const double number = dnk_known_number(value);
    return number == floor(number) && fabs(number) < 0x1p53 ? dnk_dim_constant(graph->dims, (int64_t)number) : NULL;
}

static dnk_status count_whole(dnk_graph *graph, const dnk_node *node, const char *const *names, const dnk_dim **out,
                              dnk_error *err) {
    dnk_dims *dims = graph->dims;
    const dnk_dim *operands[OPERANDS];
    for (size_t i = 0; i < OPERANDS; i++) {
        operands[i] = whole_number(graph, node->inputs[i]);
        if (!operands[i]) return dnk_needs_constant(graph, names[i], err);
    }
    int64_t delta = 0;
    if (!dnk_dim_is_constant(operands[DELTA], &delta)) return dnk_needs_constant(graph, names[DELTA], err);
    if (delta == 0) return dnk_fail(err, DNK_INVALID_MODEL, "delta is 0");
    /* A limit on the wrong side moves to the start first, so that its distance cannot overflow. */
    const dnk_dim *limit = (delta > 0 ? dnk_dim_max : dnk_dim_min)(dims, operands[LIMIT], operands[START]);
    const dnk_dim *negated = dnk_dim_div(dims, dnk_dim_sub(dims, operands[START], limit), operands[DELTA]);
    *out = dnk_dim_sub(dims, dnk_dim_constant(dims, 0), negated);
    return DNK_OK;
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const char *const names[OPERANDS] = {"start", "limit", "delta"};
    dnk_type *y = &node->outputs[0]->type;
    *y = (dnk_type){.dtype = node->inputs[START]->type.dtype, .rank = 1};
    if (y->dtype == DNK_BOOL) return dnk_fail(err, DNK_INVALID_MODEL, "it cannot count in BOOL");
    dnk_tensor operands[OPERANDS];
    bool constant = true;
    for (size_t i = 0; i < OPERANDS; i++) {
        DNK_TRY(dnk_expect_one_element(graph, node->inputs[i], names[i], err));
        DNK_TRY(dnk_expect_same_dtype(node->inputs[START], node->inputs[i], err));
        constant = constant && node->inputs[i]->data && dnk_value_tensor(node->inputs[i], &operands[i]);
    }
    if (!constant || !dnk_dtype_is_float(y->dtype)) return count_whole(graph, node, names, &y->dims[0], err);
    const size_t count = count_reals((const dnk_tensor *[]){&operands[START], &operands[LIMIT], &operands[DELTA]});
    if (count == SIZE_MAX) return dnk_fail(err, DNK_INVALID_MODEL, "it never reaches its limit");
    y->dims[0] = dnk_dim_constant(graph->dims, (int64_t)count);
    return DNK_OK;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *y = call->outputs[0];
    if (dnk_dtype_is_float(y->dtype)) {
        /* A Cast may have rounded what the size was derived from. */
        DNK_TRY(dnk_check_sizes(count_reals(call->inputs), y->dims[0], "actual and derived sizes", err));
        const double start = dnk_load_real(call->inputs[START], 0);
        const double delta = dnk_load_real(call->inputs[DELTA], 0);
        for (size_t i = 0; i < y->dims[0]; i++) dnk_store_real(y, i, start + (double)i * delta);
    } else {
        const uint64_t start = (uint64_t)dnk_load_int(call->inputs[START], 0);
        const uint64_t delta = (uint64_t)dnk_load_int(call->inputs[DELTA], 0);
        for (size_t i = 0; i < y->dims[0]; i++) dnk_store_int(y, i, (int64_t)(start + i * delta));
    }
    return DNK_OK;
}

const dnk_op dnk_op_range = {
    .name = "Range", .min_inputs = OPERANDS, .max_inputs = OPERANDS, .infer = infer, .reference = reference};
