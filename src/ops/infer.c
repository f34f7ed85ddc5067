#include "ops/infer.h"

#include <inttypes.h>
#include <math.h>

#include "graph/print.h"
#include "ops/element.h"

static bool never_equal(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    const dnk_range left = dnk_dim_range(a);
    const dnk_range right = dnk_dim_range(b);
    if (left.high < right.low || right.high < left.low) return true;
    const dnk_range gap = dnk_dim_range(dnk_dim_sub(dims, a, b));
    return gap.low > 0 || gap.high < 0;
}

static bool may_be(const dnk_dim *dim, int64_t value) {
    const dnk_range range = dnk_dim_range(dim);
    return range.low <= value && value <= range.high;
}

dnk_status dnk_unify_dims(dnk_graph *graph, const dnk_dim *a, const dnk_dim *b, const char *what, const dnk_dim **out,
                          dnk_error *err) {
    if (out) *out = dnk_dim_is_constant(b, NULL) ? b : a;
    if (a != b && graph->watch_sizes) graph->watch_sizes(graph->watch_context, a, b, false);
    if (a == b || !never_equal(graph->dims, a, b)) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "the %s differ: %s and %s", what, dnk_dim_show(graph->dims, a).text,
                    dnk_dim_show(graph->dims, b).text);
}

dnk_status dnk_check_sizes(size_t a, size_t b, const char *what, dnk_error *err) {
    return a == b ? DNK_OK : dnk_fail(err, DNK_INVALID_ARGUMENT, "the %s differ: %zu and %zu", what, a, b);
}

static dnk_status broadcast_dims(dnk_graph *graph, const dnk_dim *a, const dnk_dim *b, const dnk_dim **out,
                                 dnk_error *err) {
    dnk_dims *dims = graph->dims;
    if (a == b || dnk_dim_is(a, 1) || dnk_dim_is(b, 1)) {
        *out = dnk_dim_is(a, 1) ? b : a;
        return DNK_OK;
    }
    if (graph->watch_sizes) graph->watch_sizes(graph->watch_context, a, b, true);
    if (may_be(a, 1) && may_be(b, 1)) {
        /* The larger, except that 0 beats 1. */
        const dnk_dim *filled = dnk_dim_min(dims, dnk_dim_min(dims, a, b), dnk_dim_constant(dims, 1));
        *out = dnk_dim_mul(dims, dnk_dim_max(dims, a, b), filled);
    } else if (may_be(a, 1) || may_be(b, 1)) {
        *out = may_be(a, 1) ? b : a;
    } else if (dnk_unify_dims(graph, a, b, "sizes", out, NULL) != DNK_OK) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the sizes %s and %s do not broadcast", dnk_dim_show(dims, a).text,
                        dnk_dim_show(dims, b).text);
    }
    return DNK_OK;
}

dnk_status dnk_broadcast_types(dnk_graph *graph, const dnk_type *a, const dnk_type *b, dnk_type *out, dnk_error *err) {
    dnk_type result = a->rank >= b->rank ? *a : *b;
    result.dtype = a->dtype;
    for (size_t back = 1; back <= a->rank && back <= b->rank; back++) {
        const dnk_status status = broadcast_dims(graph, a->dims[a->rank - back], b->dims[b->rank - back],
                                                 &result.dims[result.rank - back], err);
        if (status == DNK_OK) continue;
        return dnk_annotate(err, status, "%s with %s", dnk_type_show(graph, a).text, dnk_type_show(graph, b).text);
    }
    *out = result;
    return DNK_OK;
}

dnk_status dnk_resolve_axis(int64_t axis, size_t rank, size_t *out, dnk_error *err) {
    *out = dnk_axis_index(axis, rank);
    if (*out < rank) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "axis %" PRId64 " is not among %zu", axis, rank);
}

dnk_status dnk_needs_constant(dnk_graph *graph, const char *what, dnk_error *err) {
    if (graph->status == DNK_OK) graph->needs_constant = true;
    return dnk_fail(err, DNK_UNSUPPORTED, "the result's shape depends on '%s', which is not known at load", what);
}

double dnk_known_number(const dnk_value *value) {
    dnk_tensor tensor;
    const bool is_one = value && value->data && dnk_value_tensor(value, &tensor) && dnk_tensor_count(&tensor) == 1;
    return is_one ? dnk_load_real(&tensor, 0) : NAN;
}

dnk_status dnk_known_dims(dnk_graph *graph, const dnk_value *value, const char *what, dnk_dim_list *out,
                          dnk_error *err) {
    const dnk_type *type = &value->type;
    *out = (dnk_dim_list){0};
    if ((type->dtype != DNK_I64 && type->dtype != DNK_I32) || type->rank > 1) {
        return dnk_fail(err, DNK_INVALID_MODEL, "'%s' is %s, not a vector of I64 or I32", what,
                        dnk_type_show(graph, type).text);
    }
    dnk_tensor tensor;
    if (!dnk_value_tensor(value, &tensor)) return dnk_needs_constant(graph, what, err);
    const size_t count = dnk_tensor_count(&tensor);
    if (count > DNK_MAX_ELEMENTS) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "'%s' has %zu elements; the limit is %d", what, count,
                        DNK_MAX_ELEMENTS);
    }
    if (!value->elements && count > 0) return dnk_needs_constant(graph, what, err);
    *out = (dnk_dim_list){value->elements, count};
    return DNK_OK;
}

dnk_status dnk_known_ints(dnk_graph *graph, const dnk_value *value, const char *what, dnk_axis_list *out,
                          dnk_error *err) {
    dnk_dim_list list;
    *out = (dnk_axis_list){0};
    DNK_TRY(dnk_known_dims(graph, value, what, &list, err));
    if (list.count > DNK_MAX_RANK) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "'%s' has %zu elements; the limit is %d axes", what, list.count,
                        DNK_MAX_RANK);
    }
    for (size_t i = 0; i < list.count; i++) {
        if (!dnk_dim_is_constant(list.items[i], &out->items[i])) return dnk_needs_constant(graph, what, err);
    }
    out->count = list.count;
    return DNK_OK;
}

dnk_status dnk_known_axes(dnk_graph *graph, const dnk_value *value, size_t rank, dnk_axis_list *out, dnk_error *err) {
    DNK_TRY(dnk_known_ints(graph, value, "axes", out, err));
    for (size_t i = 0; i < out->count; i++) {
        size_t axis = 0;
        DNK_TRY(dnk_resolve_axis(out->items[i], rank, &axis, err));
        out->items[i] = (int64_t)axis;
        for (size_t k = 0; k < i; k++) {
            if (out->items[k] == out->items[i]) {
                return dnk_fail(err, DNK_INVALID_MODEL, "axis %zu is named twice", axis);
            }
        }
    }
    return DNK_OK;
}
