/* Every change of shape becomes at most one Reshape, whose shape is spelt out, with allowzero. */
#include "ops/infer.h"
#include "ops/movement.h"
#include "passes/fold/rules.h"
#include "passes/rule.h"

/* What a chain of Reshapes starts from. One that still has to compare its counts ends the search. */
static dnk_value *source_of(dnk_dims *dims, dnk_value *value) {
    while (dnk_made_by(value, &dnk_op_reshape)) {
        dnk_value *input = dnk_input(value->producer, 0);
        if (dnk_type_count(dims, &input->type) != dnk_type_count(dims, &value->type)) break;
        value = input;
    }
    return value;
}

dnk_value *dnk_fold_view(dnk_graph *graph, const char *name, dnk_value *value, const dnk_type *type) {
    dnk_value *source = source_of(graph->dims, value);
    if (dnk_type_equal(&source->type, type)) return source;
    if (dnk_type_equal(&value->type, type) && dnk_input(value->producer, 0) == source) return value;
    dnk_tensor tensor;
    size_t count = 0;
    if (source->data && dnk_value_tensor(&(dnk_value){.type = *type, .data = source->data}, &tensor)) {
        return dnk_graph_constant(graph, source->name, &tensor);
    }
    const bool known = source->elements && dnk_type_is_small(type, DNK_MAX_ELEMENTS, &count);
    if (known && !graph->traces_values) return dnk_dim_tensor(graph, name, type, source->elements);
    dnk_value *view = DNK_APPLY(graph, &dnk_op_reshape, name, &(dnk_reshape_attrs){.allowzero = 1}, source,
                                dnk_dim_vector(graph, type->dims, type->rank));
    if (known && view) view->elements = source->elements;
    return view;
}

static dnk_value *reshape_named(dnk_graph *graph, const char *name, dnk_value *value, size_t rank,
                                const dnk_dim *const *dims) {
    return DNK_FOLD(graph, &dnk_op_reshape, name, &(dnk_reshape_attrs){.allowzero = 1}, value,
                    dnk_dim_vector(graph, dims, rank));
}

dnk_value *dnk_reshape_to(dnk_graph *graph, dnk_value *value, size_t rank, const dnk_dim *const *dims) {
    value = dnk_value_current(value);
    if (!value || value->matrix || rank > DNK_MAX_RANK) return reshape_named(graph, NULL, value, rank, dims);
    dnk_type type = {.dtype = value->type.dtype, .rank = rank};
    for (size_t axis = 0; axis < rank; axis++) type.dims[axis] = dims[axis];
    if (dnk_type_count(graph->dims, &type) != dnk_type_count(graph->dims, &value->type)) {
        return reshape_named(graph, value->name, value, rank, dims);
    }
    dnk_value *view = dnk_fold_view(graph, value->name, value, &type);
    return dnk_graph_status(graph, NULL) == DNK_OK ? view : NULL;
}

/* ---- Squeeze, Unsqueeze and Flatten ---- */

typedef dnk_status shape_rule(dnk_graph *graph, const dnk_type *x, const void *argument, dnk_type *y, dnk_error *err);

static dnk_value *reshape_by(dnk_graph *graph, const char *op, const char *name, dnk_value *value, shape_rule *rule,
                             const void *argument) {
    if (dnk_graph_status(graph, NULL) != DNK_OK) return NULL;
    dnk_type y = {0};
    dnk_error cause;
    const dnk_status status = value ? rule(graph, &value->type, argument, &y, &cause)
                                    : dnk_fail(&cause, DNK_INVALID_MODEL, "input 0 is missing");
    if (status == DNK_OK) return reshape_named(graph, name, value, y.rank, y.dims);
    dnk_graph_fail(graph, status, "%s node '%.150s': %s", op, name ? name : "", cause.message);
    return NULL;
}

static bool is_listed(const dnk_axis_list *axes, size_t axis) {
    for (size_t i = 0; i < axes->count; i++) {
        if (axes->items[i] == (int64_t)axis) return true;
    }
    return false;
}

static dnk_status squeezed(dnk_graph *graph, const dnk_type *x, const void *given, dnk_type *y, dnk_error *err) {
    dnk_axis_list axes = {0};
    if (given) DNK_TRY(dnk_known_axes(graph, given, x->rank, &axes, err));
    const dnk_dim *one = dnk_dim_constant(graph->dims, 1);
    for (size_t axis = 0; axis < x->rank; axis++) {
        const dnk_dim *size = x->dims[axis];
        const dnk_range range = dnk_dim_range(size);
        if (axes.count == 0 && size != one && range.low <= 1 && range.high >= 1) {
            return dnk_needs_constant(graph, dnk_dim_show(graph->dims, size).text, err);
        }
        if (axes.count == 0 ? size == one : is_listed(&axes, axis)) {
            DNK_TRY(dnk_unify_dims(graph, size, one, "sizes of the axis and of one that can go", NULL, err));
        } else {
            y->dims[y->rank++] = size;
        }
    }
    return DNK_OK;
}

static dnk_status unsqueezed(dnk_graph *graph, const dnk_type *x, const void *given, dnk_type *y, dnk_error *err) {
    if (!given) return dnk_fail(err, DNK_INVALID_MODEL, "its axes are missing");
    dnk_dim_list list;
    DNK_TRY(dnk_known_dims(graph, given, "axes", &list, err));
    const size_t rank = x->rank + list.count;
    if (rank > DNK_MAX_RANK) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%zu axes are over the limit of %d", rank, DNK_MAX_RANK);
    }
    dnk_axis_list axes;
    DNK_TRY(dnk_known_axes(graph, given, rank, &axes, err));
    for (size_t next = 0; y->rank < rank; y->rank++) {
        y->dims[y->rank] = is_listed(&axes, y->rank) ? dnk_dim_constant(graph->dims, 1) : x->dims[next++];
    }
    return DNK_OK;
}

static dnk_status flattened(dnk_graph *graph, const dnk_type *x, const void *given, dnk_type *y, dnk_error *err) {
    const int64_t axis = *(const int64_t *)given;
    size_t split = x->rank;
    if (axis != (int64_t)x->rank) DNK_TRY(dnk_resolve_axis(axis, x->rank, &split, err));
    y->rank = 2;
    y->dims[0] = y->dims[1] = dnk_dim_constant(graph->dims, 1);
    for (size_t i = 0; i < x->rank; i++) {
        y->dims[i >= split] = dnk_dim_mul(graph->dims, y->dims[i >= split], x->dims[i]);
    }
    return DNK_OK;
}

dnk_value *dnk_squeeze(dnk_graph *graph, const char *name, dnk_value *value, const dnk_value *axes) {
    return reshape_by(graph, "Squeeze", name, value, squeezed, axes);
}

dnk_value *dnk_unsqueeze(dnk_graph *graph, const char *name, dnk_value *value, const dnk_value *axes) {
    return reshape_by(graph, "Unsqueeze", name, value, unsqueezed, axes);
}

dnk_value *dnk_flatten(dnk_graph *graph, const char *name, dnk_value *value, int64_t axis) {
    return reshape_by(graph, "Flatten", name, value, flattened, &axis);
}

/* ---- The pass ---- */

static void shorten(dnk_graph *graph, dnk_node *root) {
    dnk_value *result = root->outputs[0];
    if (source_of(graph->dims, result) == result) return;
    dnk_graph_replace(graph, result, dnk_fold_view(graph, root->name, result, &result->type));
}

dnk_status dnk_pass_reshapes(dnk_graph *graph, dnk_error *err) {
    static const dnk_rule rule = {.root = &dnk_op_reshape, .apply = shorten};
    return dnk_rules_apply(graph, (const dnk_rule *[]){&rule}, 1, err);
}
