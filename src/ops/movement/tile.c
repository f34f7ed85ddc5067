#include "ops/movement/indexing.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    dnk_type y = node->inputs[0]->type;
    dnk_dim_list repeats;
    DNK_TRY(dnk_known_dims(graph, node->inputs[1], "repeats", &repeats, err));
    if (repeats.count != y.rank) {
        return dnk_fail(err, DNK_INVALID_MODEL, "there are %zu repeats for %zu axes", repeats.count, y.rank);
    }
    for (size_t axis = 0; axis < y.rank; axis++) {
        y.dims[axis] = dnk_dim_mul(graph->dims, y.dims[axis], repeats.items[axis]);
    }
    node->outputs[0]->type = y;
    return DNK_OK;
}

/* Fills block `to` of y, counted before `axis`, from block `from` of x. */
static void fill(const dnk_tensor *y, size_t to, const dnk_tensor *x, size_t from, size_t axis) {
    const size_t size = x->dims[axis];
    to *= y->dims[axis];
    from *= size;
    if (axis + 1 == x->rank) {
        dnk_copy_run(y, to, x, from, size);
    } else {
        for (size_t i = 0; i < size; i++) fill(y, to + i, x, from + i, axis + 1);
    }
    const size_t inner = dnk_axes_count(y, axis + 1, y->rank);
    for (size_t i = size; i < y->dims[axis]; i += size) dnk_copy_run(y, (to + i) * inner, y, to * inner, size * inner);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_tensor *y = call->outputs[0];
    if (y->rank == 0) {
        dnk_copy_run(y, 0, call->inputs[0], 0, 1);
    } else if (dnk_tensor_count(y) > 0) {
        fill(y, 0, call->inputs[0], 0, 0);
    }
    return DNK_OK;
}

const dnk_op dnk_op_tile = {.name = "Tile", .min_inputs = 2, .max_inputs = 2, .infer = infer, .reference = reference};
