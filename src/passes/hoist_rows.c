/* In a decoder, this leaves the head and all of the last layer after its attention to the wanted rows alone. */
#include <stdlib.h>

#include "ops/model.h"
#include "passes/passes.h"

typedef struct mark {
    size_t narrow_uses; /* Readers that need only the selected rows. */
    dnk_value *narrow;  /* Those rows, once a node computes them. */
} mark;

static bool is_row_input(const dnk_node *node, size_t index) {
    return index < 32 && (node->op->row_inputs >> index & 1U) && node->inputs[index];
}

static bool can_narrow(const dnk_node *node, const mark *marks) {
    if (!node->op->row_inputs) return false;
    for (size_t i = 0; i < node->output_count; i++) {
        if (marks[node->outputs[i]->id].narrow_uses != node->outputs[i]->uses) return false;
    }
    return true;
}

/* Adds, at the cursor, the node's twin for the selected rows. */
static void add_narrow(dnk_graph *graph, const dnk_node *node, dnk_value *rows, mark *marks) {
    dnk_value **inputs = dnk_graph_copy(graph, node->inputs, node->input_count, sizeof *inputs);
    if (!inputs) return;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!is_row_input(node, i)) continue;
        mark *input = &marks[inputs[i]->id];
        if (!input->narrow) {
            input->narrow = DNK_APPLY(graph, &dnk_op_select_rows, inputs[i]->name, NULL, inputs[i], rows);
        }
        inputs[i] = input->narrow;
    }
    const dnk_node *twin =
        dnk_graph_node(graph, node->op, node->name, inputs, node->input_count, node->attrs, node->output_count);
    for (size_t i = 0; twin && i < node->output_count; i++) marks[node->outputs[i]->id].narrow = twin->outputs[i];
}

dnk_status dnk_pass_hoist_rows(dnk_graph *graph, dnk_error *err) {
    dnk_node *select = graph->last;
    while (select && select->op != &dnk_op_select_rows) select = select->previous;
    if (!select) return DNK_OK;

    mark *marks = calloc(graph->value_count, sizeof *marks);
    const dnk_node **narrowed = calloc(graph->node_count, sizeof *narrowed); /* Last first. */
    size_t count = 0;
    if (!marks || !narrowed) {
        dnk_graph_fail_memory(graph);
        goto cleanup;
    }
    marks[select->inputs[0]->id].narrow_uses = 1;
    for (const dnk_node *node = select->previous; node; node = node->previous) {
        if (!can_narrow(node, marks)) continue;
        narrowed[count++] = node;
        for (size_t i = 0; i < node->input_count; i++) {
            if (is_row_input(node, i)) marks[node->inputs[i]->id].narrow_uses++;
        }
    }
    graph->cursor = select;
    while (count > 0) add_narrow(graph, narrowed[--count], select->inputs[1], marks);
    dnk_graph_replace(graph, select->outputs[0], marks[select->inputs[0]->id].narrow);
    dnk_graph_tidy(graph);

cleanup:
    free(marks);
    free(narrowed);
    return dnk_graph_status(graph, err);
}
