#include "ops/movement/indexing.h"
#include "ops/walk.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    (void)graph;
    const dnk_transpose_attrs *attrs = node->attrs;
    const dnk_type *x = &node->inputs[0]->type;
    dnk_type y = *x;
    bool valid = !attrs->perm.items || attrs->perm.count == x->rank;
    bool taken[DNK_MAX_RANK] = {0};
    for (size_t axis = 0; axis < x->rank && valid; axis++) {
        const size_t source = dnk_transpose_source(attrs, x->rank, axis);
        valid = source < x->rank && !taken[source];
        if (!valid) break;
        taken[source] = true;
        y.dims[axis] = x->dims[source];
    }
    node->outputs[0]->type = y;
    return valid ? DNK_OK : dnk_fail(err, DNK_INVALID_MODEL, "perm must name each of the %zu axes once", x->rank);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_tensor *y = call->outputs[0];
    const dnk_view dense = dnk_view_of(call->inputs[0]);
    dnk_view view = {0};
    for (size_t axis = 0; axis < y->rank; axis++) {
        view.strides[axis] = dense.strides[dnk_transpose_source(call->attrs, y->rank, axis)];
    }
    dnk_walk walk;
    dnk_walk_start(&walk, y->rank, y->dims, &view, 1);
    dnk_walk_copy(&walk, call->inputs[0]->data, y);
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_transpose_attrs, perm, INTS), {0}};

const dnk_op dnk_op_transpose = {.name = "Transpose",
                                 .min_inputs = 1,
                                 .max_inputs = 1,
                                 .fields = fields,
                                 .attrs_size = sizeof(dnk_transpose_attrs),
                                 .infer = infer,
                                 .reference = reference};
