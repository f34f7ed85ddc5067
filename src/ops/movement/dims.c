#include "ops/movement/indexing.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_dims_attrs *attrs = node->attrs;
    if (attrs->dtype < 0 || attrs->dtype >= DNK_DTYPE_COUNT || dnk_dtype_is_float((dnk_dtype)attrs->dtype) ||
        attrs->shape.count > DNK_MAX_RANK) {
        return dnk_fail(err, DNK_INVALID_MODEL, "its type is not that of an integer or bool tensor");
    }
    dnk_type type = {.dtype = (dnk_dtype)attrs->dtype, .rank = attrs->shape.count};
    for (size_t axis = 0; axis < type.rank; axis++) {
        type.dims[axis] = dnk_dim_constant(graph->dims, attrs->shape.items[axis]);
    }
    size_t count = 0;
    if (!dnk_type_is_small(&type, DNK_MAX_ELEMENTS, &count) || count != attrs->elements.count) {
        return dnk_fail(err, DNK_INVALID_MODEL, "its shape must hold its %zu elements, and those be at most %d",
                        attrs->elements.count, DNK_MAX_ELEMENTS);
    }
    node->outputs[0]->type = type;
    node->outputs[0]->elements = attrs->elements.items;
    return DNK_OK;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_dim_list elements = ((const dnk_dims_attrs *)call->attrs)->elements;
    const dnk_tensor *y = call->outputs[0];
    const dnk_range range = dnk_dtype_range(y->dtype);
    for (size_t i = 0; i < elements.count; i++) {
        int64_t value = 0;
        if (!dnk_dim_evaluate(elements.items[i], call->symbols, &value) || value < range.low || value > range.high) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "element %zu overflows %s", i, dnk_dtype_name(y->dtype));
        }
        dnk_store_int(y, i, value);
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_dims_attrs, dtype, INT),
                                   DNK_FIELD(dnk_dims_attrs, shape, INTS),
                                   DNK_FIELD(dnk_dims_attrs, elements, DIMS),
                                   {0}};

const dnk_op dnk_op_dims = {
    .name = "Dims", .fields = fields, .attrs_size = sizeof(dnk_dims_attrs), .infer = infer, .reference = reference};
