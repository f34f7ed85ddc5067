/* Drafts a node, and adds it only if nothing simpler gives its results. */
#include "passes/fold.h"

#include <stdlib.h>

#include "ops/movement.h"
#include "passes/fold/rules.h"

/* Elements that kernels may read and write for one graph. After that, only shape-sized constants fold. */
enum { MAX_FOLDING_WORK = 1 << 26 };

/* ---- Constants ---- */

/* Whether its work follows the size of its result, however large its first input is. */
static bool picks_elements(const dnk_op *op) {
    return op == &dnk_op_gather || op == &dnk_op_slice;
}

static bool charge_constants(dnk_graph *graph, const dnk_node *node) {
    if (node->op->has_state || node->op->measure || node->input_count == 0) return false;
    const size_t most = graph->folding_work < MAX_FOLDING_WORK ? DNK_MAX_FOLDED : DNK_MAX_ELEMENTS;
    size_t work = 0;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const bool is_input = i < node->input_count;
        const dnk_value *value = is_input ? node->inputs[i] : node->outputs[i - node->input_count];
        if (value && is_input && !value->data) return false;
        if (!value || (i == 0 && picks_elements(node->op))) continue;
        size_t count = 0;
        if (!dnk_type_is_small(&value->type, most, &count)) return false;
        work += count;
    }
    graph->folding_work += work;
    return true;
}

bool dnk_fold_run(dnk_graph *graph, const dnk_node *node, const dnk_tensor *tensors) {
    const size_t count = node->input_count + node->output_count;
    const dnk_tensor **list = calloc(count + 1, sizeof *list);
    dnk_error cause;
    dnk_status status = list ? DNK_OK : dnk_fail_memory(&cause);
    if (list) {
        for (size_t i = 0; i < count; i++) list[i] = i >= node->input_count || node->inputs[i] ? &tensors[i] : NULL;
        const dnk_call call = {node->attrs, list, node->input_count, list + node->input_count,
                               .output_count = node->output_count};
        status = node->op->reference(&call, &cause);
    }
    free(list);
    if (status == DNK_OK) return true;
    /* The bad data is the model's own. */
    if (status == DNK_INVALID_ARGUMENT) status = DNK_INVALID_MODEL;
    dnk_graph_fail(graph, status, "%s node '%.150s': %s", node->op->name, node->name, cause.message);
    return false;
}

dnk_tensor *dnk_fold_tensors(dnk_graph *graph, const dnk_node *node) {
    dnk_tensor *tensors = calloc(node->input_count + node->output_count + 1, sizeof *tensors);
    if (!tensors) {
        dnk_graph_fail_memory(graph);
        return NULL;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i]) dnk_value_tensor(node->inputs[i], &tensors[i]);
    }
    for (size_t i = 0; i < node->output_count; i++) dnk_value_tensor(node->outputs[i], &tensors[node->input_count + i]);
    return tensors;
}

static bool fold_constants(dnk_graph *graph, const dnk_node *node, dnk_value **outputs) {
    dnk_tensor *tensors = charge_constants(graph, node) ? dnk_fold_tensors(graph, node) : NULL;
    if (!tensors) return false;
    dnk_tensor *results = tensors + node->input_count;
    for (size_t i = 0; i < node->output_count; i++) {
        results[i].data = dnk_graph_alloc(graph, dnk_tensor_bytes(&results[i]), 1);
    }
    if (graph->status == DNK_OK && dnk_fold_run(graph, node, tensors)) {
        for (size_t i = 0; i < node->output_count; i++) outputs[i] = dnk_graph_constant(graph, node->name, &results[i]);
    }
    free(tensors);
    return true;
}

/* The size of the result is then known too, so it needs no symbol. This is how PyTorch spells repeat_interleave. */
static dnk_value *fold_non_zero(dnk_graph *graph, const char *name, const dnk_value *value) {
    dnk_tensor x;
    size_t count = 0;
    if (!value || !value->data || value->type.rank == 0 || graph->folding_work >= MAX_FOLDING_WORK) return NULL;
    if (!dnk_type_is_small(&value->type, DNK_MAX_FOLDED / value->type.rank, &count)) return NULL;
    dnk_value_tensor(value, &x);
    dnk_tensor y = {DNK_I64, 2, {x.rank, 0}, NULL, NULL};
    const dnk_call call = {NULL, (const dnk_tensor *[]){&x}, 1, (const dnk_tensor *[]){&y}, .output_count = 1};
    y.dims[1] = dnk_op_non_zero.measure(&call);
    y.data = dnk_graph_alloc(graph, dnk_tensor_bytes(&y), 1);
    graph->folding_work += count + dnk_tensor_count(&y);
    return y.data && dnk_op_non_zero.reference(&call, NULL) == DNK_OK ? dnk_graph_constant(graph, name, &y) : NULL;
}

/* ---- The builders ---- */

static bool simplify(dnk_graph *graph, const dnk_node *node, dnk_value **outputs) {
    const dnk_value *first = node->outputs[0];
    if (first->elements) {
        outputs[0] = dnk_dim_tensor(graph, node->name, &first->type, first->elements);
        return true;
    }
    outputs[0] = node->output_count == 1 ? dnk_fold_shortcut(graph, node) : NULL;
    return outputs[0] || fold_constants(graph, node, outputs) || dnk_fold_values(graph, node, outputs);
}

bool dnk_fold_node(dnk_graph *graph, const dnk_op *op, const char *name, dnk_value *const *inputs, size_t input_count,
                   const void *attrs, dnk_value **outputs, size_t output_count) {
    const dnk_dim *found = NULL;
    const dnk_non_zero_attrs measured = {{&found, 1}};
    if (op == &dnk_op_non_zero) {
        if (input_count == 1 && output_count == 1) {
            outputs[0] = fold_non_zero(graph, name, inputs[0]);
            if (outputs[0]) return true;
        }
        found = dnk_dim_symbol(graph->dims, dnk_str_of("found"), (dnk_range){0, INT64_MAX});
        attrs = &measured;
    }
    dnk_node *node = dnk_graph_draft(graph, op, name, inputs, input_count, attrs, output_count);
    if (node && !simplify(graph, node, outputs)) {
        dnk_graph_link(graph, node);
        memcpy(outputs, node->outputs, output_count * sizeof *outputs);
        for (size_t i = 0; graph->traces_values && i < output_count; i++) dnk_value_trace_elements(graph, outputs[i]);
    }
    if (dnk_graph_status(graph, NULL) == DNK_OK) return true;
    for (size_t i = 0; i < output_count; i++) outputs[i] = NULL;
    return false;
}

dnk_value *dnk_fold(dnk_graph *graph, const dnk_op *op, const char *name, dnk_value *const *inputs, size_t input_count,
                    const void *attrs) {
    dnk_value *result = NULL;
    dnk_fold_node(graph, op, name, inputs, input_count, attrs, &result, 1);
    return result;
}
