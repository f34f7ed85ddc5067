#include "ops/movement/indexing.h"

#include <inttypes.h>

#include "graph/print.h"

const dnk_field dnk_axis_fields[] = {DNK_FIELD(dnk_axis_attrs, axis, INT), {0}};

size_t dnk_node_axis(const dnk_node *node) {
    return dnk_axis_index(((const dnk_axis_attrs *)node->attrs)->axis, node->inputs[0]->type.rank);
}

static dnk_status fail_rank(dnk_error *err) {
    return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the result is over the limit of %d axes", DNK_MAX_RANK);
}

dnk_status dnk_expect_indices(const dnk_value *indices, dnk_error *err) {
    const dnk_dtype dtype = indices->type.dtype;
    if (dtype == DNK_I32 || dtype == DNK_I64) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "indices must be I32 or I64, not %s", dnk_dtype_name(dtype));
}

dnk_status dnk_expect_same_dtype(const dnk_value *a, const dnk_value *b, dnk_error *err) {
    if (a->type.dtype == b->type.dtype) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "the element types differ: %s and %s", dnk_dtype_name(a->type.dtype),
                    dnk_dtype_name(b->type.dtype));
}

dnk_status dnk_expect_one_element(dnk_graph *graph, const dnk_value *value, const char *what, dnk_error *err) {
    dnk_tensor tensor;
    size_t count = 0;
    if (!dnk_value_tensor(value, &tensor)) return dnk_needs_constant(graph, what, err);
    if (dnk_type_is_small(&value->type, 1, &count) && count == 1) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "'%s' is %s, not one number", what,
                    dnk_type_show(graph, &value->type).text);
}

dnk_status dnk_known_shape(dnk_graph *graph, const dnk_value *value, const char *what, dnk_type *out, dnk_error *err) {
    dnk_dim_list list;
    *out = (dnk_type){0};
    DNK_TRY(dnk_known_dims(graph, value, what, &list, err));
    if (list.count > DNK_MAX_RANK) return fail_rank(err);
    for (; out->rank < list.count; out->rank++) out->dims[out->rank] = list.items[out->rank];
    return DNK_OK;
}

dnk_status dnk_expect_tuples(dnk_graph *graph, const dnk_value *indices, size_t most, size_t *out, dnk_error *err) {
    DNK_TRY(dnk_expect_indices(indices, err));
    const dnk_type *type = &indices->type;
    int64_t length = 0;
    if (type->rank > 0 && !dnk_dim_is_constant(type->dims[type->rank - 1], &length)) {
        return dnk_needs_constant(graph, "the last axis of indices", err);
    }
    *out = (size_t)length;
    if (length >= 1 && *out <= most) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "indices are %s; their last axis must be from 1 to %zu",
                    dnk_type_show(graph, type).text, most);
}

dnk_status dnk_append_axes(dnk_type *type, const dnk_type *from, size_t first, size_t end, dnk_error *err) {
    for (size_t axis = first; axis < end; axis++) {
        if (type->rank == DNK_MAX_RANK) return fail_rank(err);
        type->dims[type->rank++] = from->dims[axis];
    }
    return DNK_OK;
}

size_t dnk_choice(const char *name, const char *const *choices) {
    for (size_t i = 0; choices[i]; i++) {
        if (!name || strcmp(name, choices[i]) == 0) return i;
    }
    return SIZE_MAX;
}

size_t dnk_axes_count(const dnk_tensor *tensor, size_t first, size_t end) {
    size_t count = 1;
    for (size_t axis = first; axis < end; axis++) count *= tensor->dims[axis];
    return count;
}

dnk_status dnk_read_index(const dnk_tensor *indices, size_t at, size_t size, size_t *out, dnk_error *err) {
    const int64_t index = dnk_integer_load(indices->dtype, indices->data, at);
    const uint64_t place = (uint64_t)index + (index < 0 ? size : 0);
    *out = (size_t)place;
    if (place < size) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "index %" PRId64 " is outside an axis of %zu", index, size);
}

dnk_status dnk_read_tuple(const dnk_tensor *indices, size_t tuple, const dnk_tensor *x, size_t first, size_t *block,
                          dnk_error *err) {
    const size_t length = dnk_tensor_width(indices);
    for (size_t i = 0; i < length; i++) {
        size_t place = 0;
        DNK_TRY(dnk_read_index(indices, tuple * length + i, x->dims[first + i], &place, err));
        *block = *block * x->dims[first + i] + place;
    }
    return DNK_OK;
}

void dnk_copy_run(const dnk_tensor *to, size_t to_first, const dnk_tensor *from, size_t from_first, size_t count) {
    if (count == 0) return;
    memcpy(dnk_element_at(to, to_first), dnk_element_at(from, from_first), count * dnk_dtype_size(to->dtype));
}
