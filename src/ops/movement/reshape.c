/* In the shape, -1 is the size that is left, and without allowzero 0 is the input's own size. Folding removes most
 * Reshapes, so what a computed 0 means is settled here and not by the kernel. */
#include "graph/print.h"
#include "ops/movement/indexing.h"

/* The size that -1 stands for. Axes that both sides have cancel first, which division cannot do if they may be 0. */
static const dnk_dim *remaining_size(dnk_dims *dims, dnk_type from, const dnk_type *to, size_t open) {
    const dnk_dim *one = dnk_dim_constant(dims, 1);
    const dnk_dim *divisor = one;
    for (size_t axis = 0; axis < to->rank; axis++) {
        if (axis == open) continue;
        size_t twin = 0;
        while (twin < from.rank && from.dims[twin] != to->dims[axis]) twin++;
        if (twin < from.rank) {
            from.dims[twin] = one;
        } else {
            divisor = dnk_dim_mul(dims, divisor, to->dims[axis]);
        }
    }
    return dnk_dim_div(dims, dnk_type_count(dims, &from), divisor);
}

/* Whether the caller's data could make it -1. Such a shape is no use without that data. */
static bool may_be_open(dnk_dims *dims, const dnk_dim *size) {
    return !dnk_dim_is_of_sizes(size) && !dnk_dim_at_most(dims, dnk_dim_constant(dims, 0), size);
}

/* An export has no run to settle that, so it trusts the input's own sizes, and any that keep its count of elements. */
static bool is_trusted(dnk_graph *graph, const dnk_type *x, const dnk_type *y, size_t axis) {
    if (!graph->traces_values) return false;
    for (size_t i = 0; i < x->rank; i++) {
        if (x->dims[i] == y->dims[axis]) return true;
    }
    return dnk_type_count(graph->dims, x) == dnk_type_count(graph->dims, y);
}

static bool is_measured(size_t symbol, dnk_range range, void *graph) {
    (void)range;
    return symbol >= ((const dnk_graph *)graph)->run_symbol_count;
}

/* The number, if the graph's one run makes it 0 or -1. */
static const dnk_dim *special_in_run(dnk_graph *graph, const dnk_dim *size) {
    int64_t number = 0;
    if (dnk_dim_any_symbol(size, is_measured, graph) || !dnk_dim_evaluate(size, graph->run_symbols, &number)) {
        return size;
    }
    return number == 0 || number == -1 ? dnk_dim_constant(graph->dims, number) : size;
}

/* `size`, or `own` where that is 0. A graph that is neither a decoder nor for a run is only shown, and stays short. */
static const dnk_dim *size_or_own(dnk_graph *graph, const dnk_dim *size, const dnk_dim *own) {
    dnk_dims *dims = graph->dims;
    const dnk_dim *one = dnk_dim_constant(dims, 1);
    if (size == own || (!graph->run_symbols && graph->context_limit == 0)) return size;
    if (!dnk_dim_any_symbol(size, is_measured, graph) || dnk_dim_at_most(dims, one, size)) return size;
    const dnk_dim *magnitude = dnk_dim_max(dims, size, dnk_dim_sub(dims, dnk_dim_constant(dims, 0), size));
    const dnk_dim *is_zero = dnk_dim_sub(dims, one, dnk_dim_min(dims, magnitude, one));
    return dnk_dim_add(dims, size, dnk_dim_mul(dims, is_zero, own));
}

static dnk_status read_shape(dnk_graph *graph, const dnk_node *node, dnk_type *out, size_t *open, dnk_error *err) {
    const dnk_type *x = &node->inputs[0]->type;
    const bool allowzero = ((const dnk_reshape_attrs *)node->attrs)->allowzero;
    DNK_TRY(dnk_known_shape(graph, node->inputs[1], "shape", out, err));
    out->dtype = x->dtype;
    for (size_t axis = 0; axis < out->rank; axis++) {
        const dnk_dim *size = special_in_run(graph, out->dims[axis]);
        if (dnk_dim_is(size, -1)) {
            if (*open != SIZE_MAX) return dnk_fail(err, DNK_INVALID_MODEL, "the shape has -1 twice");
            *open = axis;
        } else if (dnk_dim_is(size, 0) && !allowzero) {
            if (axis >= x->rank) {
                return dnk_fail(err, DNK_INVALID_MODEL, "the shape copies axis %zu of %zu", axis, x->rank);
            }
            out->dims[axis] = x->dims[axis];
        } else if (may_be_open(graph->dims, out->dims[axis]) && !is_trusted(graph, x, out, axis)) {
            return dnk_needs_constant(graph, "shape", err);
        } else if (!allowzero && axis < x->rank) {
            out->dims[axis] = size_or_own(graph, size, x->dims[axis]);
        }
    }
    return DNK_OK;
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_type *x = &node->inputs[0]->type;
    dnk_type y;
    size_t open = SIZE_MAX;
    DNK_TRY(read_shape(graph, node, &y, &open, err));
    const dnk_type asked = y;
    if (open != SIZE_MAX) y.dims[open] = remaining_size(graph->dims, *x, &y, open);
    node->outputs[0]->type = y;
    const dnk_status status = dnk_unify_dims(graph, dnk_type_count(graph->dims, x), dnk_type_count(graph->dims, &y),
                                             "counts of elements", NULL, err);
    return dnk_annotate(err, status, "%s as %s", dnk_type_show(graph, x).text, dnk_type_show(graph, &asked).text);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *x = call->inputs[0];
    const dnk_tensor *y = call->outputs[0];
    const bool allowzero = ((const dnk_reshape_attrs *)call->attrs)->allowzero;
    for (size_t axis = 0; axis < y->rank && !allowzero; axis++) {
        if (dnk_load_int(call->inputs[1], axis) != 0 || (axis < x->rank && x->dims[axis] == y->dims[axis])) continue;
        return dnk_fail(err, DNK_UNSUPPORTED, "axis %zu of the shape is computed, and is 0 without allowzero", axis);
    }
    DNK_TRY(dnk_check_sizes(dnk_tensor_count(x), dnk_tensor_count(y), "counts of elements", err));
    dnk_copy_run(y, 0, x, 0, dnk_tensor_count(x));
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_reshape_attrs, allowzero, INT), {0}};

const dnk_op dnk_op_reshape = {.name = "Reshape",
                               .min_inputs = 2,
                               .max_inputs = 2,
                               .fields = fields,
                               .attrs_size = sizeof(dnk_reshape_attrs),
                               .infer = infer,
                               .reference = reference};
