#include "graph/print.h"
#include "ops/movement/indexing.h"

static dnk_status add_part(dnk_graph *graph, dnk_type *y, const dnk_type *part, size_t along, dnk_error *err) {
    if (part->rank != y->rank) return dnk_fail(err, DNK_INVALID_MODEL, "the ranks differ");
    for (size_t axis = 0; axis < y->rank; axis++) {
        if (axis != along) {
            DNK_TRY(dnk_unify_dims(graph, y->dims[axis], part->dims[axis], "sizes", &y->dims[axis], err));
        }
    }
    y->dims[along] = dnk_dim_add(graph->dims, y->dims[along], part->dims[along]);
    return DNK_OK;
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_type *first = &node->inputs[0]->type;
    dnk_type y = *first;
    size_t along = 0;
    DNK_TRY(dnk_resolve_axis(((const dnk_axis_attrs *)node->attrs)->axis, y.rank, &along, err));
    for (size_t i = 1; i < node->input_count; i++) {
        const dnk_value *part = node->inputs[i];
        if (!part) return dnk_fail(err, DNK_INVALID_MODEL, "input %zu is missing", i);
        DNK_TRY(dnk_expect_same_dtype(node->inputs[0], part, err));
        const dnk_status status = add_part(graph, &y, &part->type, along, err);
        if (status == DNK_OK) continue;
        return dnk_annotate(err, status, "%s with %s", dnk_type_show(graph, first).text,
                            dnk_type_show(graph, &part->type).text);
    }
    node->outputs[0]->type = y;
    return DNK_OK;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *y = call->outputs[0];
    const size_t along = dnk_axis_index(((const dnk_axis_attrs *)call->attrs)->axis, y->rank);
    const size_t outer = dnk_axes_count(y, 0, along);
    const size_t stride = dnk_axes_count(y, along, y->rank);
    size_t offset = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        const dnk_tensor *part = call->inputs[i];
        for (size_t axis = 0; axis < y->rank; axis++) {
            if (axis != along) DNK_TRY(dnk_check_sizes(y->dims[axis], part->dims[axis], "sizes", err));
        }
        const size_t run = dnk_axes_count(part, along, y->rank);
        for (size_t k = 0; k < outer && run > 0; k++) dnk_copy_run(y, k * stride + offset, part, k * run, run);
        offset += run;
    }
    return DNK_OK;
}

const dnk_op dnk_op_concat = {.name = "Concat",
                              .min_inputs = 1,
                              .max_inputs = DNK_MAX_PARTS,
                              .fields = dnk_axis_fields,
                              .attrs_size = sizeof(dnk_axis_attrs),
                              .infer = infer,
                              .reference = reference};
