/* Small values, and the short forms of the builders. */
#include "ops/element.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "passes/fold.h"

/* Gives `tensor` zeroed data that lives as long as the graph. */
static bool allocate(dnk_graph *graph, dnk_tensor *tensor) {
    tensor->data = dnk_graph_alloc(graph, dnk_tensor_count(tensor), dnk_dtype_size(tensor->dtype));
    return tensor->data != NULL;
}

dnk_value *dnk_scalar(dnk_graph *graph, dnk_dtype dtype, double value) {
    dnk_tensor tensor = {.dtype = dtype};
    if (!allocate(graph, &tensor)) return NULL;
    dnk_store_real(&tensor, 0, value);
    return dnk_graph_constant(graph, NULL, &tensor);
}

dnk_value *dnk_int_scalar(dnk_graph *graph, int64_t value) {
    return dnk_dim_scalar(graph, dnk_dim_constant(graph->dims, value));
}

dnk_value *dnk_int_vector(dnk_graph *graph, const int64_t *items, size_t count) {
    const dnk_tensor tensor = {DNK_I64, 1, {count}, .data = dnk_graph_copy(graph, items, count, sizeof *items)};
    return dnk_graph_constant(graph, NULL, &tensor);
}

dnk_value *dnk_dim_scalar(dnk_graph *graph, const dnk_dim *dim) {
    return dnk_dim_tensor(graph, NULL, &(dnk_type){.dtype = DNK_I64}, &dim);
}

dnk_value *dnk_dim_vector(dnk_graph *graph, const dnk_dim *const *dims, size_t count) {
    return dnk_dim_tensor(graph, NULL, &(dnk_type){DNK_I64, 1, {dnk_dim_constant(graph->dims, (int64_t)count)}}, dims);
}

dnk_value *dnk_dim_tensor(dnk_graph *graph, const char *name, const dnk_type *type, const dnk_dim *const *elements) {
    dnk_tensor tensor;
    if (!dnk_value_tensor(&(dnk_value){.type = *type}, &tensor)) {
        dnk_graph_fail(graph, DNK_INVALID_MODEL, "a tensor of expressions must have a fixed shape");
    }
    if (dnk_graph_status(graph, NULL) != DNK_OK) return NULL;
    const size_t count = dnk_tensor_count(&tensor);
    size_t constants = 0;
    while (constants < count && dnk_dim_is_constant(elements[constants], NULL)) constants++;
    if (constants == count) {
        if (!allocate(graph, &tensor)) return NULL;
        for (size_t i = 0; i < count; i++) {
            int64_t number = 0;
            dnk_dim_is_constant(elements[i], &number);
            dnk_store_int(&tensor, i, number);
        }
        return dnk_graph_constant(graph, name, &tensor);
    }
    int64_t shape[DNK_MAX_RANK] = {0};
    for (size_t axis = 0; axis < tensor.rank; axis++) shape[axis] = (int64_t)tensor.dims[axis];
    const dnk_dims_attrs attrs = {tensor.dtype, {shape, tensor.rank}, {elements, count}};
    return dnk_first_output(dnk_graph_node(graph, &dnk_op_dims, name, NULL, 0, &attrs, 1));
}

dnk_value *dnk_cast(dnk_graph *graph, const char *name, dnk_value *value, dnk_dtype to) {
    if (!value || value->type.dtype == to) return value;
    return DNK_FOLD(graph, &dnk_op_cast, name, &(dnk_cast_attrs){to}, value);
}

dnk_value *dnk_transpose(dnk_graph *graph, const char *name, dnk_value *value, const int64_t *perm) {
    const dnk_transpose_attrs attrs = {{perm, value ? value->type.rank : 0}};
    return DNK_FOLD(graph, &dnk_op_transpose, name, &attrs, value);
}

dnk_value *dnk_expand_to(dnk_graph *graph, const char *name, dnk_value *value, size_t rank,
                         const dnk_dim *const *dims) {
    return DNK_FOLD(graph, &dnk_op_expand, name, NULL, value, dnk_dim_vector(graph, dims, rank));
}

dnk_value *dnk_slice(dnk_graph *graph, const char *name, dnk_value *value, int64_t axis, const dnk_dim *start,
                     const dnk_dim *end) {
    dnk_value *starts = dnk_dim_vector(graph, &start, 1);
    dnk_value *ends = dnk_dim_vector(graph, &end, 1);
    return DNK_FOLD(graph, &dnk_op_slice, name, NULL, value, starts, ends, dnk_int_vector(graph, &axis, 1));
}
