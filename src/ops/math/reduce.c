/* Reductions. Floats accumulate in double, and integers in 64 bits that wrap around. */
#include <math.h>

#include "ops/math/operands.h"

typedef enum reduction { MEAN, SUM, PROD, MIN, MAX, LOG_SUM_EXP } reduction;

/* A bit for each axis that is reduced, given those that the node names. */
static unsigned reduced_axes(const dnk_reduce_attrs *attrs, unsigned named) {
    return named || attrs->noop_with_empty_axes ? named : ~0U;
}

static dnk_status read_axes(dnk_graph *graph, const dnk_node *node, unsigned *out, dnk_error *err) {
    const size_t rank = node->inputs[0]->type.rank;
    dnk_axis_list axes = {0};
    if (dnk_input(node, 1)) DNK_TRY(dnk_known_axes(graph, node->inputs[1], rank, &axes, err));
    unsigned named = 0;
    for (size_t i = 0; i < axes.count; i++) named |= 1U << axes.items[i];
    *out = reduced_axes(node->attrs, named) & ((1U << rank) - 1);
    return DNK_OK;
}

unsigned dnk_reduced_axes(dnk_graph *graph, const dnk_node *node) {
    unsigned reduced = 0;
    read_axes(graph, node, &reduced, NULL);
    return reduced;
}

static dnk_status infer_any(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_reduce_attrs *attrs = node->attrs;
    const dnk_type *x = &node->inputs[0]->type;
    unsigned reduced = 0;
    DNK_TRY(read_axes(graph, node, &reduced, err));

    dnk_type result = {.dtype = x->dtype};
    for (size_t axis = 0; axis < x->rank; axis++) {
        if (!(reduced >> axis & 1U)) {
            result.dims[result.rank++] = x->dims[axis];
        } else if (attrs->keepdims) {
            result.dims[result.rank++] = dnk_dim_constant(graph->dims, 1);
        }
    }
    node->outputs[0]->type = result;
    return DNK_OK;
}

static dnk_status infer_number(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_dtype(node, 0, DNK_NUMBERS, err));
    return infer_any(graph, node, err);
}

static dnk_status infer_float(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_dtype(node, 0, DNK_FLOATS, err));
    return infer_any(graph, node, err);
}

/* These three reduce the elements that `walk` visits, counted from element `first`. */
static double reduce_reals(reduction kind, const dnk_tensor *x, size_t first, dnk_walk walk) {
    static const double identities[] = {[PROD] = 1, [MIN] = INFINITY, [MAX] = -INFINITY};
    double result = identities[kind];
    for (; walk.length > 0; dnk_walk_next(&walk)) {
        for (size_t i = 0; i < walk.length; i++) {
            const double value = dnk_load_real(x, first + dnk_walk_at(&walk, 0, i));
            switch (kind) {
            case PROD: result *= value; break;
            case MIN: result = value < result || isnan(value) ? value : result; break;
            case MAX: result = value > result || isnan(value) ? value : result; break;
            default: result += value; break;
            }
        }
    }
    return kind == MEAN ? result / (double)walk.position : result;
}

/* The largest term stays out of the sum, so that none overflows and a 1 does not swallow the small ones. */
static double log_sum_exp(const dnk_tensor *x, size_t first, dnk_walk walk) {
    const double most = reduce_reals(MAX, x, first, walk);
    if (!isfinite(most)) return most;
    double ties = 0;
    double rest = 0;
    for (; walk.length > 0; dnk_walk_next(&walk)) {
        for (size_t i = 0; i < walk.length; i++) {
            const double value = dnk_load_real(x, first + dnk_walk_at(&walk, 0, i));
            ties += value == most;
            rest += value == most ? 0 : exp(value - most);
        }
    }
    return most + log1p(ties - 1 + rest);
}

static int64_t reduce_ints(reduction kind, const dnk_tensor *x, size_t first, dnk_walk walk) {
    const bool wide = x->dtype == DNK_U64;
    const dnk_range range = wide ? (dnk_range){0, -1} : dnk_dtype_range(x->dtype);
    int64_t result = kind == MIN ? range.high : kind == MAX ? range.low : kind == PROD;
    for (; walk.length > 0; dnk_walk_next(&walk)) {
        for (size_t i = 0; i < walk.length; i++) {
            const int64_t value = dnk_load_int(x, first + dnk_walk_at(&walk, 0, i));
            switch (kind) {
            case PROD: result = (int64_t)((uint64_t)result * (uint64_t)value); break;
            case MIN: result = dnk_int_less(x->dtype, value, result) ? value : result; break;
            case MAX: result = dnk_int_less(x->dtype, result, value) ? value : result; break;
            default: result = (int64_t)((uint64_t)result + (uint64_t)value); break;
            }
        }
    }
    if (kind != MEAN || walk.position == 0) return result;
    return wide ? (int64_t)((uint64_t)result / walk.position) : result / (int64_t)walk.position;
}

static dnk_status reduce(const dnk_call *call, reduction kind, dnk_error *err) {
    (void)err;
    const dnk_tensor *x = call->inputs[0];
    const dnk_tensor *axes = dnk_call_input(call, 1);
    const dnk_tensor *y = call->outputs[0];
    unsigned named = 0;
    for (size_t i = 0; axes && i < dnk_tensor_count(axes); i++) {
        named |= 1U << dnk_axis_index(dnk_load_int(axes, i), x->rank);
    }

    size_t kept[DNK_MAX_RANK] = {0};
    size_t gone[DNK_MAX_RANK] = {0};
    for (size_t axis = 0; axis < x->rank; axis++) {
        const bool reduced = reduced_axes(call->attrs, named) >> axis & 1U;
        kept[axis] = reduced ? 1 : x->dims[axis];
        gone[axis] = reduced ? x->dims[axis] : 1;
    }
    const dnk_view view = dnk_view_of(x);
    dnk_walk outer;
    dnk_walk inner;
    dnk_walk_start(&outer, x->rank, kept, &view, 1);
    dnk_walk_start(&inner, x->rank, gone, &view, 1);
    for (; outer.length > 0; dnk_walk_next(&outer)) {
        for (size_t i = 0; i < outer.length; i++) {
            const size_t first = dnk_walk_at(&outer, 0, i);
            if (kind == LOG_SUM_EXP) {
                dnk_store_real(y, outer.position + i, log_sum_exp(x, first, inner));
            } else if (dnk_dtype_is_float(x->dtype)) {
                dnk_store_real(y, outer.position + i, reduce_reals(kind, x, first, inner));
            } else {
                dnk_store_int(y, outer.position + i, reduce_ints(kind, x, first, inner));
            }
        }
    }
    return DNK_OK;
}

static dnk_status run_mean(const dnk_call *call, dnk_error *err) {
    return reduce(call, MEAN, err);
}

static dnk_status run_sum(const dnk_call *call, dnk_error *err) {
    return reduce(call, SUM, err);
}

static dnk_status run_prod(const dnk_call *call, dnk_error *err) {
    return reduce(call, PROD, err);
}

static dnk_status run_min(const dnk_call *call, dnk_error *err) {
    return reduce(call, MIN, err);
}

static dnk_status run_max(const dnk_call *call, dnk_error *err) {
    return reduce(call, MAX, err);
}

static dnk_status run_log_sum_exp(const dnk_call *call, dnk_error *err) {
    return reduce(call, LOG_SUM_EXP, err);
}

static const dnk_field fields[] = {
    DNK_FIELD(dnk_reduce_attrs, keepdims, INT), DNK_FIELD(dnk_reduce_attrs, noop_with_empty_axes, INT), {0}};
static const dnk_reduce_attrs defaults = {.keepdims = 1};

#define REDUCTION(op_name, rule, kernel) \
    { \
        .name = (op_name), .min_inputs = 1, .max_inputs = 2, .fields = fields, .attrs_size = sizeof defaults, \
        .defaults = &defaults, .infer = (rule), .reference = (kernel) \
    }

const dnk_op dnk_op_reduce_mean = REDUCTION("ReduceMean", infer_number, run_mean);
const dnk_op dnk_op_reduce_sum = REDUCTION("ReduceSum", infer_number, run_sum);
const dnk_op dnk_op_reduce_prod = REDUCTION("ReduceProd", infer_number, run_prod);
const dnk_op dnk_op_reduce_min = REDUCTION("ReduceMin", infer_any, run_min);
const dnk_op dnk_op_reduce_max = REDUCTION("ReduceMax", infer_any, run_max);
const dnk_op dnk_op_reduce_log_sum_exp = REDUCTION("ReduceLogSumExp", infer_float, run_log_sum_exp);
