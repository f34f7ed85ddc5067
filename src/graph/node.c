/* Adding, replacing and removing nodes. */
#include "base/size.h"
#include "graph/op.h"

dnk_value *dnk_input(const dnk_node *node, size_t index) {
    return node && index < node->input_count ? dnk_value_current(node->inputs[index]) : NULL;
}

static const void *copy_attrs(dnk_graph *graph, const dnk_op *op, const void *attrs) {
    if (!attrs) attrs = op->defaults;
    char *copy = attrs ? dnk_graph_copy(graph, attrs, 1, op->attrs_size) : dnk_graph_alloc(graph, 1, op->attrs_size);
    for (const dnk_field *field = op->fields; copy && field && field->name; field++) {
        void *member = copy + field->offset;
        if (field->kind == DNK_FIELD_INTS) {
            dnk_ints *ints = member;
            if (ints->items) ints->items = dnk_graph_copy(graph, ints->items, ints->count, sizeof *ints->items);
        } else if (field->kind == DNK_FIELD_DIMS) {
            dnk_dim_list *list = member;
            if (list->items) list->items = dnk_graph_copy(graph, list->items, list->count, sizeof *list->items);
        } else if (field->kind == DNK_FIELD_STRING) {
            const char **text = member;
            if (*text) *text = dnk_graph_name(graph, *text);
        }
    }
    return copy;
}

dnk_status dnk_node_check_signature(const dnk_node *node, dnk_error *err) {
    const dnk_op *op = node->op;
    if (node->input_count > op->max_inputs) {
        return dnk_fail(err, DNK_INVALID_MODEL, "%zu inputs are more than its %zu", node->input_count, op->max_inputs);
    }
    if (node->output_count == 0 || node->output_count > dnk_max(op->max_outputs, 1)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "it cannot have %zu outputs", node->output_count);
    }
    for (size_t i = 0; i < dnk_max(node->input_count, op->min_inputs); i++) {
        const dnk_value *input = dnk_input(node, i);
        const bool takes_matrix = i < 32 && (op->matrix_inputs >> i & 1U);
        if (!input && i < op->min_inputs) return dnk_fail(err, DNK_INVALID_MODEL, "input %zu is missing", i);
        if (input && (input->matrix != NULL) != takes_matrix) {
            return dnk_fail(err, DNK_INVALID_MODEL, "input %zu %s be a weight matrix", i,
                            takes_matrix ? "must" : "cannot");
        }
    }
    return DNK_OK;
}

static dnk_status check_results(const dnk_graph *graph, const dnk_node *node, dnk_error *err) {
    for (size_t i = 0; i < node->output_count; i++) {
        const dnk_type *type = &node->outputs[i]->type;
        for (size_t axis = 0; axis < type->rank; axis++) {
            if (dnk_dim_range(type->dims[axis]).high >= 0) continue;
            return dnk_fail(err, DNK_INVALID_MODEL, "axis %zu of a result has the negative size %s", axis,
                            dnk_dim_show(graph->dims, type->dims[axis]).text);
        }
    }
    return DNK_OK;
}

void dnk_graph_link(dnk_graph *graph, dnk_node *node) {
    node->next = graph->cursor;
    node->previous = graph->cursor ? graph->cursor->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(node->next ? &node->next->previous : &graph->last) = node;
    graph->node_count++;
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i]) node->inputs[i]->uses++;
    }
}

dnk_node *dnk_graph_draft(dnk_graph *graph, const dnk_op *op, const char *name, dnk_value *const *inputs,
                          size_t input_count, const void *attrs, size_t output_count) {
    if (graph->node_count >= DNK_MAX_NODES) {
        dnk_graph_fail(graph, DNK_LIMIT_EXCEEDED, "the graph is over the limit of %d nodes", DNK_MAX_NODES);
    }
    if (dnk_graph_status(graph, NULL) != DNK_OK) return NULL;
    while (input_count > 0 && !inputs[input_count - 1]) input_count--;

    dnk_node *node = dnk_graph_alloc(graph, 1, sizeof *node);
    if (!node) return NULL;
    *node = (dnk_node){.op = op, .input_count = input_count, .output_count = output_count};
    node->name = dnk_graph_name(graph, name);
    node->attrs = copy_attrs(graph, op, attrs);
    node->inputs = dnk_graph_copy(graph, inputs, input_count, sizeof *inputs);
    if (!node->inputs || graph->status != DNK_OK) return NULL;
    for (size_t i = 0; i < input_count; i++) node->inputs[i] = dnk_value_current(inputs[i]);

    dnk_error cause;
    dnk_status status = dnk_node_check_signature(node, &cause);
    if (status == DNK_OK) {
        node->outputs = dnk_graph_alloc(graph, output_count, sizeof *node->outputs);
        for (size_t i = 0; i < output_count; i++) {
            dnk_value *output = dnk_graph_value(graph, NULL);
            if (!output || !node->outputs) return NULL;
            output->name = node->name;
            output->producer = node;
            node->outputs[i] = output;
        }
        status = op->infer(graph, node, &cause);
    }
    if (status == DNK_OK) status = check_results(graph, node, &cause);
    if (status != DNK_OK) dnk_graph_fail(graph, status, "%s node '%.150s': %s", op->name, node->name, cause.message);
    return dnk_graph_status(graph, NULL) == DNK_OK ? node : NULL;
}

dnk_node *dnk_graph_node(dnk_graph *graph, const dnk_op *op, const char *name, dnk_value *const *inputs,
                         size_t input_count, const void *attrs, size_t output_count) {
    dnk_node *node = dnk_graph_draft(graph, op, name, inputs, input_count, attrs, output_count);
    if (node) dnk_graph_link(graph, node);
    return node;
}

/* Unlinks `node` if nothing reads it, and pushes it on `pending`, a stack that is linked through `previous`. */
static void unlink_if_unused(dnk_graph *graph, dnk_node *node, dnk_node **pending) {
    /* A node that measures stays, since its symbol may live on where its results do not. */
    if (!node || node->removed || node->op->measure) return;
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i]->uses > 0) return;
    }
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
    if (graph->cursor == node) graph->cursor = node->next;
    graph->node_count--;
    node->removed = true;
    node->previous = *pending;
    *pending = node;
}

static void remove_if_unused(dnk_graph *graph, dnk_node *root) {
    dnk_node *pending = NULL;
    unlink_if_unused(graph, root, &pending);
    while (pending) {
        const dnk_node *node = pending;
        pending = node->previous;
        for (size_t i = 0; i < node->input_count; i++) {
            dnk_value *input = dnk_input(node, i);
            if (input && --input->uses == 0) unlink_if_unused(graph, input->producer, &pending);
        }
    }
}

void dnk_graph_replace(dnk_graph *graph, dnk_value *old, dnk_value *fresh) {
    old = dnk_value_current(old);
    fresh = dnk_value_current(fresh);
    if (!old || !fresh || old == fresh) return;
    if (!dnk_type_equal(&old->type, &fresh->type)) {
        dnk_graph_fail(graph, DNK_INVALID_MODEL, "a rewrite would change the type of '%s'", old->name);
        return;
    }
    old->replacement = fresh;
    fresh->uses += old->uses;
    old->uses = 0;
    remove_if_unused(graph, old->producer);
}

void dnk_graph_tidy(dnk_graph *graph) {
    graph->cursor = NULL;
    for (size_t i = 0; i < graph->output_count; i++) {
        graph->outputs[i].value = dnk_value_current(graph->outputs[i].value);
    }
    /* A removal only reaches back, so the walk forward never meets a removed node. */
    for (dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) node->inputs[i] = dnk_input(node, i);
        remove_if_unused(graph, node);
    }
}
