#include "ops/movement/indexing.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_type *x = &node->inputs[0]->type;
    const dnk_type *indices = &node->inputs[1]->type;
    const uint64_t batch = (uint64_t)((const dnk_gather_nd_attrs *)node->attrs)->batch_dims;
    if (batch >= x->rank || batch >= indices->rank) {
        return dnk_fail(err, DNK_INVALID_MODEL, "batch_dims must be under both ranks, %zu and %zu", x->rank,
                        indices->rank);
    }
    size_t length = 0;
    DNK_TRY(dnk_expect_tuples(graph, node->inputs[1], x->rank - batch, &length, err));
    for (size_t axis = 0; axis < batch; axis++) {
        DNK_TRY(dnk_unify_dims(graph, x->dims[axis], indices->dims[axis], "batch sizes", NULL, err));
    }
    dnk_type *y = &node->outputs[0]->type;
    *y = *indices;
    y->dtype = x->dtype;
    y->rank--;
    return dnk_append_axes(y, x, batch + length, x->rank, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *x = call->inputs[0];
    const dnk_tensor *indices = call->inputs[1];
    const size_t batch = (size_t)((const dnk_gather_nd_attrs *)call->attrs)->batch_dims;
    for (size_t axis = 0; axis < batch; axis++) {
        DNK_TRY(dnk_check_sizes(x->dims[axis], indices->dims[axis], "batch sizes", err));
    }
    const size_t each = dnk_axes_count(indices, batch, indices->rank - 1);
    const size_t run = dnk_axes_count(x, batch + dnk_tensor_width(indices), x->rank);
    const size_t tuples = dnk_tensor_rows(indices);
    for (size_t tuple = 0; tuple < tuples; tuple++) {
        size_t block = tuple / each;
        DNK_TRY(dnk_read_tuple(indices, tuple, x, batch, &block, err));
        dnk_copy_run(call->outputs[0], tuple * run, x, block * run, run);
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_gather_nd_attrs, batch_dims, INT), {0}};

const dnk_op dnk_op_gather_nd = {.name = "GatherND",
                                 .min_inputs = 2,
                                 .max_inputs = 2,
                                 .fields = fields,
                                 .attrs_size = sizeof(dnk_gather_nd_attrs),
                                 .infer = infer,
                                 .reference = reference};
