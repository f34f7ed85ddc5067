#include "ops/model/shapes.h"

#include "graph/print.h"

dnk_status dnk_expect_rows(const dnk_graph *graph, const dnk_value *value, const char *role, size_t *out_width,
                           dnk_error *err) {
    const dnk_type *type = &value->type;
    int64_t width = 0;
    if (type->dtype != DNK_F32 || type->rank == 0 || !dnk_dim_is_constant(type->dims[type->rank - 1], &width) ||
        width < 1 || width > DNK_MAX_MATRIX_SIDE) {
        return dnk_fail(err, DNK_INVALID_MODEL, "%s is %s, not F32 rows of a fixed width", role,
                        dnk_type_show(graph, type).text);
    }
    *out_width = (size_t)width;
    return DNK_OK;
}

dnk_status dnk_expect_type(const dnk_graph *graph, const dnk_value *value, const char *role, const dnk_type *expected,
                           dnk_error *err) {
    if (dnk_type_equal(&value->type, expected)) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "%s is %s, not %s", role, dnk_type_show(graph, &value->type).text,
                    dnk_type_show(graph, expected).text);
}

dnk_status dnk_expect_vector(dnk_graph *graph, const dnk_value *value, const char *role, size_t size, dnk_error *err) {
    const dnk_type vector = {DNK_F32, 1, {dnk_dim_constant(graph->dims, (int64_t)size)}};
    return value ? dnk_expect_type(graph, value, role, &vector, err) : DNK_OK;
}

dnk_type dnk_type_with_width(dnk_graph *graph, const dnk_type *type, size_t width) {
    dnk_type result = *type;
    result.dims[result.rank - 1] = dnk_dim_constant(graph->dims, (int64_t)width);
    return result;
}

dnk_status dnk_infer_same_rows(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    size_t width = 0;
    node->outputs[0]->type = node->inputs[0]->type;
    return dnk_expect_rows(graph, node->inputs[0], "x", &width, err);
}
