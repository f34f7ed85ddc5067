/* Nodes that give an input back, at most in another shape. None of these drops a check that the kernel would make. */
#include "base/size.h"
#include "ops/infer.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "passes/fold/rules.h"

static dnk_value *same_type(dnk_graph *graph, const dnk_node *node) {
    (void)graph;
    return dnk_type_equal(&node->inputs[0]->type, &node->outputs[0]->type) ? node->inputs[0] : NULL;
}

static dnk_value *reshape(dnk_graph *graph, const dnk_node *node) {
    const dnk_type *y = &node->outputs[0]->type;
    if (dnk_type_count(graph->dims, y) != dnk_type_count(graph->dims, &node->inputs[0]->type)) return NULL;
    return dnk_fold_view(graph, node->name, node->inputs[0], y);
}

static dnk_value *expand(dnk_graph *graph, const dnk_node *node) {
    const dnk_type *x = &node->inputs[0]->type;
    dnk_dim_list shape;
    if (dnk_known_dims(graph, node->inputs[1], "shape", &shape, NULL) != DNK_OK) return NULL;
    for (size_t back = 1; back <= shape.count; back++) {
        const dnk_dim *size = shape.items[shape.count - back];
        if (!dnk_dim_is(size, 1) && (back > x->rank || size != x->dims[x->rank - back])) return NULL;
    }
    return reshape(graph, node);
}

static dnk_value *transpose(dnk_graph *graph, const dnk_node *node) {
    const size_t rank = node->inputs[0]->type.rank;
    for (size_t axis = 0; axis < rank; axis++) {
        if (dnk_transpose_source(node->attrs, rank, axis) != axis) return NULL;
    }
    return same_type(graph, node);
}

static dnk_value *slice(dnk_graph *graph, const dnk_node *node) {
    dnk_slice_axis axes[DNK_MAX_RANK] = {0};
    if (!same_type(graph, node) || dnk_slice_axes(graph, node, axes, NULL) != DNK_OK) return NULL;
    for (size_t axis = 0; axis < node->inputs[0]->type.rank; axis++) {
        if (axes[axis].step < 0) return NULL;
    }
    return node->inputs[0];
}

/* One part, and perhaps empty ones. */
static dnk_value *concat(dnk_graph *graph, const dnk_node *node) {
    dnk_type empty = node->outputs[0]->type;
    empty.dims[dnk_node_axis(node)] = dnk_dim_constant(graph->dims, 0);
    dnk_value *whole = NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        if (dnk_type_equal(&node->inputs[i]->type, &empty)) continue;
        if (whole || !dnk_type_equal(&node->inputs[i]->type, &node->outputs[0]->type)) return NULL;
        whole = node->inputs[i];
    }
    return whole;
}

static dnk_value *require(dnk_graph *graph, const dnk_node *node) {
    const dnk_value *condition = node->inputs[1];
    size_t count = 0;
    if (!condition->elements || !dnk_type_is_small(&condition->type, DNK_MAX_ELEMENTS, &count)) return NULL;
    for (size_t i = 0; i < count; i++) {
        if (!dnk_dim_is(condition->elements[i], 1)) return NULL;
    }
    return same_type(graph, node);
}

static const struct {
    const dnk_op *op;
    dnk_value *(*apply)(dnk_graph *graph, const dnk_node *node);
} shortcuts[] = {
    {&dnk_op_reshape, reshape}, {&dnk_op_expand, expand},  {&dnk_op_transpose, transpose},
    {&dnk_op_slice, slice},     {&dnk_op_concat, concat},  {&dnk_op_split, same_type},
    {&dnk_op_tile, same_type},  {&dnk_op_cast, same_type}, {&dnk_op_require, require},
};

dnk_value *dnk_fold_shortcut(dnk_graph *graph, const dnk_node *node) {
    for (size_t i = 0; i < DNK_COUNT_OF(shortcuts); i++) {
        if (shortcuts[i].op == node->op) return shortcuts[i].apply(graph, node);
    }
    return NULL;
}
