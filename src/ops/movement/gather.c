#include "ops/movement/indexing.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    (void)graph;
    const dnk_type *x = &node->inputs[0]->type;
    const dnk_type *indices = &node->inputs[1]->type;
    size_t along = 0;
    DNK_TRY(dnk_resolve_axis(((const dnk_axis_attrs *)node->attrs)->axis, x->rank, &along, err));
    DNK_TRY(dnk_expect_indices(node->inputs[1], err));
    dnk_type *y = &node->outputs[0]->type;
    *y = (dnk_type){.dtype = x->dtype};
    DNK_TRY(dnk_append_axes(y, x, 0, along, err));
    DNK_TRY(dnk_append_axes(y, indices, 0, indices->rank, err));
    return dnk_append_axes(y, x, along + 1, x->rank, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *x = call->inputs[0];
    const dnk_tensor *y = call->outputs[0];
    const size_t along = dnk_axis_index(((const dnk_axis_attrs *)call->attrs)->axis, x->rank);
    const size_t count = dnk_tensor_count(call->inputs[1]);
    /* An empty result still has its indices checked, once. */
    const bool empty = dnk_tensor_count(y) == 0;
    const size_t outer = empty ? 1 : dnk_axes_count(x, 0, along);
    const size_t run = empty ? 0 : dnk_axes_count(x, along + 1, x->rank);
    for (size_t k = 0; k < outer; k++) {
        for (size_t i = 0; i < count; i++) {
            size_t place = 0;
            DNK_TRY(dnk_read_index(call->inputs[1], i, x->dims[along], &place, err));
            dnk_copy_run(y, (k * count + i) * run, x, (k * x->dims[along] + place) * run, run);
        }
    }
    return DNK_OK;
}

const dnk_op dnk_op_gather = {.name = "Gather",
                              .min_inputs = 2,
                              .max_inputs = 2,
                              .fields = dnk_axis_fields,
                              .attrs_size = sizeof(dnk_axis_attrs),
                              .infer = infer,
                              .reference = reference};
