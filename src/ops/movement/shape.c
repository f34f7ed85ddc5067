/* Shape and Size. Their shape rules also give their elements. */
#include "ops/movement/indexing.h"

static size_t clamp_axis(int64_t axis, size_t rank) {
    if (axis < 0) axis += (int64_t)rank;
    if (axis < 0) return 0;
    return axis > (int64_t)rank ? rank : (size_t)axis;
}

static dnk_status infer_shape(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    (void)err;
    const dnk_shape_attrs *attrs = node->attrs;
    const dnk_type *x = &node->inputs[0]->type;
    const size_t first = clamp_axis(attrs->start, x->rank);
    const size_t end = clamp_axis(attrs->end, x->rank);
    const int64_t count = end > first ? (int64_t)(end - first) : 0;
    node->outputs[0]->type = (dnk_type){DNK_I64, 1, {dnk_dim_constant(graph->dims, count)}};
    node->outputs[0]->elements = x->dims + first;
    return DNK_OK;
}

static dnk_status reference_shape(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_tensor *x = call->inputs[0];
    const size_t first = clamp_axis(((const dnk_shape_attrs *)call->attrs)->start, x->rank);
    for (size_t i = 0; i < call->outputs[0]->dims[0]; i++) {
        dnk_store_int(call->outputs[0], i, (int64_t)x->dims[first + i]);
    }
    return DNK_OK;
}

static dnk_status infer_size(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    (void)err;
    const dnk_dim *count = dnk_type_count(graph->dims, &node->inputs[0]->type);
    node->outputs[0]->type = (dnk_type){.dtype = DNK_I64};
    node->outputs[0]->elements = dnk_graph_copy(graph, &count, 1, sizeof count);
    return DNK_OK;
}

static dnk_status reference_size(const dnk_call *call, dnk_error *err) {
    (void)err;
    dnk_store_int(call->outputs[0], 0, (int64_t)dnk_tensor_count(call->inputs[0]));
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_shape_attrs, start, INT), DNK_FIELD(dnk_shape_attrs, end, INT), {0}};
static const dnk_shape_attrs defaults = {.end = INT64_MAX};

const dnk_op dnk_op_shape = {.name = "Shape",
                             .min_inputs = 1,
                             .max_inputs = 1,
                             .fields = fields,
                             .attrs_size = sizeof defaults,
                             .defaults = &defaults,
                             .infer = infer_shape,
                             .reference = reference_shape};

const dnk_op dnk_op_size = {
    .name = "Size", .min_inputs = 1, .max_inputs = 1, .infer = infer_size, .reference = reference_size};
