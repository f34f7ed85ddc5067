#include "ops/movement/indexing.h"

static void split_evenly(dnk_dims *dims, const dnk_node *node, size_t along) {
    const dnk_dim *whole = node->inputs[0]->type.dims[along];
    const dnk_dim *others = dnk_dim_constant(dims, (int64_t)node->output_count - 1);
    const dnk_dim *size =
        dnk_dim_div(dims, dnk_dim_add(dims, whole, others), dnk_dim_constant(dims, (int64_t)node->output_count));
    for (size_t i = 0; i + 1 < node->output_count; i++) node->outputs[i]->type.dims[along] = size;
    node->outputs[node->output_count - 1]->type.dims[along] = dnk_dim_sub(dims, whole, dnk_dim_mul(dims, size, others));
}

static dnk_status split_as_given(dnk_graph *graph, const dnk_node *node, size_t along, dnk_error *err) {
    const dnk_value *sizes = node->inputs[1];
    dnk_dim_list list = {0};
    /* A constant may be too long to have `elements`. */
    const bool plain =
        sizes->data && sizes->type.dtype == DNK_I64 && dnk_type_is_small(&sizes->type, DNK_MAX_PARTS, &list.count);
    if (!plain) DNK_TRY(dnk_known_dims(graph, sizes, "split", &list, err));
    if (list.count != node->output_count) {
        return dnk_fail(err, DNK_INVALID_MODEL, "there are %zu sizes for %zu results", list.count, node->output_count);
    }
    const dnk_dim *total = dnk_dim_constant(graph->dims, 0);
    for (size_t i = 0; i < list.count; i++) {
        const dnk_dim *size = plain ? dnk_dim_constant(graph->dims, ((const int64_t *)sizes->data)[i]) : list.items[i];
        /* An export has no run to tell it that a part's size is not negative. */
        node->outputs[i]->type.dims[along] =
            graph->traces_values ? dnk_dim_max(graph->dims, size, dnk_dim_constant(graph->dims, 0)) : size;
        total = dnk_dim_add(graph->dims, total, size);
    }
    return dnk_unify_dims(graph, node->inputs[0]->type.dims[along], total, "sizes of the whole and its parts", NULL,
                          err);
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_split_attrs *attrs = node->attrs;
    size_t along = 0;
    DNK_TRY(dnk_resolve_axis(attrs->axis, node->inputs[0]->type.rank, &along, err));
    if (attrs->num_outputs != 0 && attrs->num_outputs != (int64_t)node->output_count) {
        return dnk_fail(err, DNK_INVALID_MODEL, "num_outputs is not the number of its results, %zu",
                        node->output_count);
    }
    for (size_t i = 0; i < node->output_count; i++) node->outputs[i]->type = node->inputs[0]->type;
    if (dnk_input(node, 1)) return split_as_given(graph, node, along, err);
    split_evenly(graph->dims, node, along);
    return DNK_OK;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *x = call->inputs[0];
    const size_t along = dnk_axis_index(((const dnk_split_attrs *)call->attrs)->axis, x->rank);
    size_t total = 0;
    for (size_t i = 0; i < call->output_count && total <= x->dims[along]; i++) total += call->outputs[i]->dims[along];
    DNK_TRY(dnk_check_sizes(x->dims[along], total, "sizes of the whole and its parts", err));

    const size_t outer = dnk_axes_count(x, 0, along);
    const size_t stride = dnk_axes_count(x, along, x->rank);
    size_t offset = 0;
    for (size_t i = 0; i < call->output_count; i++) {
        const dnk_tensor *part = call->outputs[i];
        const size_t run = dnk_axes_count(part, along, x->rank);
        for (size_t k = 0; k < outer && run > 0; k++) dnk_copy_run(part, k * run, x, k * stride + offset, run);
        offset += run;
    }
    return DNK_OK;
}

static const dnk_field fields[] = {
    DNK_FIELD(dnk_split_attrs, axis, INT), DNK_FIELD(dnk_split_attrs, num_outputs, INT), {0}};

const dnk_op dnk_op_split = {.name = "Split",
                             .min_inputs = 1,
                             .max_inputs = 2,
                             .max_outputs = DNK_MAX_PARTS,
                             .fields = fields,
                             .attrs_size = sizeof(dnk_split_attrs),
                             .infer = infer,
                             .reference = reference};
