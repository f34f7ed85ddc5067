/* Tensors as rows, and constants as vectors. */
#include "passes/raise/rows/rules.h"

size_t dnk_row_width(const dnk_value *value) {
    const dnk_type *type = &value->type;
    int64_t width = 0;
    if (type->dtype != DNK_F32 || type->rank == 0 || !dnk_dim_is_constant(type->dims[type->rank - 1], &width)) return 0;
    return width > 0 && width <= DNK_MAX_MATRIX_SIDE ? (size_t)width : 0;
}

dnk_value *dnk_row_view(dnk_graph *graph, dnk_value *value, size_t width) {
    dnk_type leading = (dnk_row_width(value) == width ? value : dnk_before_reshapes(value))->type;
    leading.rank--;
    const dnk_dim *dims[] = {dnk_type_count(graph->dims, &leading), leading.dims[leading.rank]};
    return dnk_reshape_to(graph, value, 2, dims);
}

void dnk_replace_with_rows(dnk_graph *graph, dnk_value *old, dnk_value *rows) {
    if (rows) dnk_graph_replace(graph, old, dnk_reshape_to(graph, rows, old->type.rank, old->type.dims));
}

dnk_value *dnk_before_reshapes(dnk_value *value) {
    while (dnk_made_by(value, &dnk_op_reshape)) value = dnk_input(value->producer, 0);
    return value;
}

dnk_node *dnk_match_reshaped(const dnk_value *value, const dnk_op *op) {
    while (dnk_match(value, &dnk_op_reshape)) value = dnk_input(value->producer, 0);
    return dnk_match(value, op);
}

bool dnk_is_row_constant(const dnk_value *value, size_t width) {
    size_t count = 0;
    return value->data && width && dnk_row_width(value) == width && dnk_type_is_small(&value->type, width, &count) &&
           count == width;
}

dnk_value *dnk_vector_view(dnk_graph *graph, const dnk_value *constant, size_t first, size_t count) {
    if (!constant) return NULL;
    const dnk_tensor vector = {DNK_F32, 1, {count}, .data = (float *)constant->data + first};
    return dnk_graph_constant(graph, constant->name, &vector);
}
