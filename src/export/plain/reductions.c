/* Rules for the primitives that look along axes, and so must keep padding out of their results. */
#include <math.h>

#include "export/plain/lowering.h"

/* ---- Reductions ---- */

/* An I64 has no extreme that the NPU can hold, so its padding repeats the last true element instead. */
static dnk_cell *hide_from_extreme(dnk_lowering *l, dnk_cell *x, size_t axis, const dnk_type *type, bool is_max) {
    const dnk_dim *size = type->dims[axis];
    if (x->dtype == DNK_F32) return dnk_lower_fill(l, x, axis, size, is_max ? -INFINITY : INFINITY);
    const dnk_range range = dnk_dtype_range(type->dtype);
    if (dnk_range_is_narrow(range)) return dnk_lower_fill(l, x, axis, size, (double)(is_max ? range.low : range.high));
    if (!dnk_lower_is_padded(size)) return x;
    if (dnk_dim_range(size).low <= 0) {
        dnk_lower_report(l, DNK_FINDING_CAVEAT, "over no elements, its result is not the type's extreme");
    }
    dnk_cell *last = dnk_cell_with("Sub", dnk_lower_length(l, size), 1);
    return dnk_cell_gather(x, axis, dnk_cell_binary("Min", dnk_cell_iota(&l->net, x->shape.dims[axis], 0), last));
}

/* Of the first `length` elements, which zeros follow. A sum might overflow, so it corrects the mean of the whole axis,
 * from a table that is more exact than the NPU's Div. A short length takes that of a shorter axis: fp16 would hold
 * neither the diluted mean nor its correction. */
static dnk_cell *padded_mean(dnk_cell *x, size_t axis, dnk_cell *length) {
    enum { MOST_DILUTION = 256 };
    const size_t capacity = x->shape.dims[axis];
    const size_t shorter = capacity > MOST_DILUTION ? capacity / MOST_DILUTION : 0;
    float *ratios = dnk_netlist_alloc(x->net, capacity + 1, sizeof *ratios);
    for (size_t count = shorter + 1; count <= capacity; count++) ratios[count] = (float)capacity / (float)count;
    dnk_cell *table = dnk_cell_constant(x->net, DNK_F32, (dnk_extent){1, {capacity + 1}}, ratios);
    dnk_cell *mean = dnk_cell_binary("Mul", dnk_cell_reduce("Mean", x, axis), dnk_cell_gather(table, 0, length));
    if (shorter == 0) return mean;
    dnk_cell *of_few = padded_mean(dnk_cell_resize(x, axis, shorter, 0), axis, length);
    return dnk_cell_where(dnk_cell_with("Greater", length, (double)shorter), mean, of_few);
}

dnk_cell *dnk_lower_reduce(dnk_lowering *l, const char *how, dnk_cell *x, const dnk_type *type, unsigned axes) {
    const bool is_max = strcmp(how, "Max") == 0;
    for (size_t axis = type->rank; axis-- > 0;) {
        if (!(axes >> axis & 1)) continue;
        const dnk_dim *size = type->dims[axis];
        x = is_max || strcmp(how, "Min") == 0 ? hide_from_extreme(l, x, axis, type, is_max)
                                              : dnk_lower_fill(l, x, axis, size, strcmp(how, "Mul") == 0);
        const bool is_diluted = strcmp(how, "Mean") == 0 && dnk_lower_is_padded(size);
        x = is_diluted ? padded_mean(x, axis, dnk_lower_length(l, size)) : dnk_cell_reduce(how, x, axis);
    }
    return x;
}

static dnk_cell *reduce_node(dnk_lowering *l, const dnk_node *node, const char *how, dnk_cell *x) {
    return dnk_lower_reduce(l, how, x, &node->inputs[0]->type, dnk_reduced_axes(l->graph, node));
}

static dnk_cell *lower_extreme(dnk_lowering *l, const dnk_node *node) {
    return reduce_node(l, node, node->op == &dnk_op_reduce_max ? "Max" : "Min", dnk_lower_input(l, node, 0));
}

static dnk_cell *lower_sum(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    if (x->dtype != DNK_F32) dnk_lower_report(l, DNK_FINDING_REWRITE, "for integers, it becomes sums of pairs");
    return reduce_node(l, node, "Add", x);
}

static dnk_cell *lower_product(dnk_lowering *l, const dnk_node *node) {
    return reduce_node(l, node, "Mul", dnk_lower_input(l, node, 0));
}

static dnk_cell *lower_mean(dnk_lowering *l, const dnk_node *node) {
    const dnk_type *type = &node->inputs[0]->type;
    if (dnk_dtype_is_float(type->dtype)) return reduce_node(l, node, "Mean", dnk_lower_input(l, node, 0));
    const unsigned axes = dnk_reduced_axes(l->graph, node);
    dnk_cell *count = dnk_cell_int(&l->net, 1);
    for (size_t axis = 0; axis < type->rank; axis++) {
        if (axes >> axis & 1) count = dnk_cell_binary("Mul", count, dnk_lower_length(l, type->dims[axis]));
    }
    return dnk_cell_binary("Div", lower_sum(l, node), count);
}

/* The HTP's own overflows. */
static dnk_cell *lower_log_sum_exp(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    dnk_cell *top = reduce_node(l, node, "Max", x);
    dnk_cell *is_finite = dnk_cell_with("Less", dnk_cell_unary("Abs", top), INFINITY);
    dnk_cell *shares = dnk_cell_unary("Exp", dnk_cell_with("Max", dnk_cell_binary("Sub", x, top), -80));
    dnk_cell *result = dnk_cell_binary("Add", dnk_cell_unary("Log", reduce_node(l, node, "Add", shares)), top);
    return dnk_cell_where(is_finite, result, top);
}

/* ---- Along one axis ---- */

/* The HTP's own compares integers as floats, and has no rule for ties. */
static dnk_cell *lower_arg_max(dnk_lowering *l, const dnk_node *node) {
    const dnk_arg_max_attrs *attrs = node->attrs;
    const dnk_type *type = &node->inputs[0]->type;
    const size_t axis = dnk_axis_index(attrs->axis, type->rank);
    dnk_cell *x = dnk_lower_input(l, node, 0);
    dnk_cell *best = dnk_lower_reduce(l, "Max", x, type, 1U << axis);
    dnk_cell *is_best = dnk_cell_unary("Not", dnk_cell_binary("Less", x, best));
    const size_t size = x->shape.dims[axis];
    dnk_cell *places = dnk_cell_iota(&l->net, size, type->rank - 1 - axis);
    dnk_cell *worst = dnk_cell_like(places, attrs->select_last_index ? 0 : (double)size - 1);
    dnk_cell *found = dnk_cell_where(dnk_lower_fill(l, is_best, axis, type->dims[axis], false), places, worst);
    return dnk_cell_reduce(attrs->select_last_index ? "Max" : "Min", found, axis);
}

static dnk_cell *running_sum(dnk_lowering *l, const dnk_node *node, size_t axis) {
    const dnk_cum_sum_attrs *attrs = node->attrs;
    dnk_cell *x = dnk_lower_fill(l, dnk_lower_input(l, node, 0), axis, node->inputs[0]->type.dims[axis], 0);
    const size_t size = x->shape.dims[axis];
    if (attrs->reverse) x = dnk_cell_slice(x, axis, size - 1, size, -1);
    if (attrs->exclusive) {
        dnk_extent one = x->shape;
        one.dims[axis] = 1;
        x = dnk_cell_concat((dnk_cell *[]){dnk_cell_expand(dnk_cell_like(x, 0), one), x}, 2, axis);
        x = dnk_cell_resize(x, axis, size, 0);
    }
    x = dnk_cell_running_sum(x, axis);
    return attrs->reverse ? dnk_cell_slice(x, axis, size - 1, size, -1) : x;
}

static dnk_cell *lower_cum_sum(dnk_lowering *l, const dnk_node *node) {
    const size_t rank = node->inputs[0]->type.rank;
    const dnk_value *given = node->inputs[1];
    if (!dnk_dtype_is_float(node->inputs[0]->type.dtype)) {
        dnk_lower_report(l, DNK_FINDING_REWRITE, "for integers, it becomes sums of shifted copies");
    }
    int64_t fixed = 0;
    size_t axis = 0;
    if (rank == 0 || (given->elements && dnk_dim_is_constant(given->elements[0], &fixed))) {
        if (dnk_resolve_axis(fixed, rank, &axis, NULL) == DNK_OK) return running_sum(l, node, axis);
        dnk_netlist_fail(&l->net, DNK_UNSUPPORTED, "its axis is not among %zu", rank);
    }
    dnk_lower_report(l, DNK_FINDING_REWRITE, "it runs along every axis, and the run-time axis picks a result");
    dnk_cell *asked = dnk_cell_view(dnk_lower_value(l, given), (dnk_extent){0});
    asked = dnk_cell_remainder(asked, dnk_cell_like(asked, (double)rank), true);
    dnk_cell *result = running_sum(l, node, 0);
    for (axis = 1; axis < rank; axis++) {
        dnk_cell *along = running_sum(l, node, axis);
        result = dnk_cell_where(dnk_cell_with("Equal", asked, (double)axis), along, result);
    }
    return result;
}

static dnk_cell *lower_softmax(dnk_lowering *l, const dnk_node *node) {
    const dnk_value *scores = node->inputs[0];
    size_t axis = dnk_axis_index(((const dnk_softmax_attrs *)node->attrs)->axis, scores->type.rank);
    dnk_cell *x = dnk_lower_value(l, scores);
    if (l->values[scores->id].masked) x = dnk_lower_level(x);
    x = dnk_lower_fill(l, x, axis, scores->type.dims[axis], -INFINITY);
    dnk_cell *from = dnk_cell_around(x, &axis);
    dnk_cell *y = dnk_cell_set_int(DNK_NODE("Softmax", DNK_F32, from->shape, from), "axis", (int64_t)axis);
    return dnk_cell_view(y, x->shape);
}

const dnk_lowering_rule dnk_reduction_rules[] = {
    {&dnk_op_arg_max, lower_arg_max, "it becomes ReduceMax, a comparison and a reduction of places"},
    {&dnk_op_cum_sum, lower_cum_sum, NULL},
    {&dnk_op_reduce_log_sum_exp, lower_log_sum_exp, "it is spelled out around its maximum, so that it cannot overflow"},
    {&dnk_op_reduce_max, lower_extreme, NULL},
    {&dnk_op_reduce_mean, lower_mean, NULL},
    {&dnk_op_reduce_min, lower_extreme, NULL},
    {&dnk_op_reduce_prod, lower_product, "it becomes products of pairs"},
    {&dnk_op_reduce_sum, lower_sum, NULL},
    {&dnk_op_softmax, lower_softmax, NULL},
    {0},
};
