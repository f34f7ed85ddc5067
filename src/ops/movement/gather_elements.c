#include "ops/movement/indexing.h"
#include "ops/walk.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    (void)graph;
    const dnk_type *x = &node->inputs[0]->type;
    dnk_type y = node->inputs[1]->type;
    size_t along = 0;
    DNK_TRY(dnk_resolve_axis(((const dnk_axis_attrs *)node->attrs)->axis, x->rank, &along, err));
    DNK_TRY(dnk_expect_indices(node->inputs[1], err));
    if (y.rank != x->rank) return dnk_fail(err, DNK_INVALID_MODEL, "indices have %zu axes, not %zu", y.rank, x->rank);
    y.dtype = x->dtype;
    node->outputs[0]->type = y;
    return DNK_OK;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *x = call->inputs[0];
    const dnk_tensor *y = call->outputs[0];
    const size_t along = dnk_axis_index(((const dnk_axis_attrs *)call->attrs)->axis, x->rank);
    for (size_t axis = 0; axis < x->rank; axis++) {
        if (axis == along || y->dims[axis] <= x->dims[axis]) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "axis %zu of indices is %zu long, but that of the data is %zu", axis,
                        y->dims[axis], x->dims[axis]);
    }
    dnk_view view = dnk_view_of(x);
    const size_t stride = view.strides[along];
    view.strides[along] = 0;
    dnk_walk walk;
    for (dnk_walk_start(&walk, y->rank, y->dims, &view, 1); walk.length > 0; dnk_walk_next(&walk)) {
        for (size_t i = 0; i < walk.length; i++) {
            size_t place = 0;
            DNK_TRY(dnk_read_index(call->inputs[1], walk.position + i, x->dims[along], &place, err));
            dnk_copy_run(y, walk.position + i, x, dnk_walk_at(&walk, 0, i) + place * stride, 1);
        }
    }
    return DNK_OK;
}

const dnk_op dnk_op_gather_elements = {.name = "GatherElements",
                                       .min_inputs = 2,
                                       .max_inputs = 2,
                                       .fields = dnk_axis_fields,
                                       .attrs_size = sizeof(dnk_axis_attrs),
                                       .infer = infer,
                                       .reference = reference};
