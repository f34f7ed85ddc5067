/* Weights that several nodes read are packed and stored once. */
#include "base/map.h"
#include "passes/raise/rows/rules.h"

/* NULL unless the node has weights. Both ops have them in the same place. */
static dnk_value *weights_of(const dnk_node *node) {
    return node->op == &dnk_op_linear || node->op == &dnk_op_embedding ? dnk_input(node, DNK_LINEAR_WEIGHTS) : NULL;
}

static void share_views(dnk_graph *graph) {
    dnk_map seen = {0};
    for (const dnk_node *node = graph->first; node && graph->status == DNK_OK; node = node->next) {
        dnk_value *weights = weights_of(node);
        if (!weights) continue;
        const dnk_str place = {(const char *)&weights->matrix->data, sizeof weights->matrix->data};
        dnk_value *earlier = dnk_map_get(&seen, place);
        if (earlier && dnk_matrix_same(earlier->matrix, weights->matrix)) {
            dnk_graph_replace(graph, weights, earlier);
        } else if (!dnk_map_put(&seen, place, weights)) {
            dnk_graph_fail_memory(graph);
        }
    }
    dnk_map_free(&seen);
}

static bool samples_equal(const dnk_matrix *a, const dnk_matrix *b) {
    enum { SAMPLES = 16 };
    bool equal = a->channels == b->channels && a->depth == b->depth;
    for (size_t i = 0; equal && i < SAMPLES; i++) {
        float values[2];
        dnk_matrix_read(a, (a->channels - 1) * i / (SAMPLES - 1), a->depth * i / SAMPLES, 1, &values[0]);
        dnk_matrix_read(b, (b->channels - 1) * i / (SAMPLES - 1), b->depth * i / SAMPLES, 1, &values[1]);
        equal = values[0] == values[1];
    }
    return equal;
}

/* Exporters often write a tied head as a second tensor, transposed. */
static void tie_head(dnk_graph *graph) {
    const dnk_value *tokens = dnk_port_find(graph->inputs, graph->input_count, "tokens");
    const dnk_node *embedding = graph->first;
    const dnk_node *last = graph->last;
    while (embedding && !(embedding->op == &dnk_op_embedding && dnk_input(embedding, 0) == tokens)) {
        embedding = embedding->next;
    }
    while (last && last->op != &dnk_op_linear) last = last->previous;
    if (!embedding || !last) return;
    dnk_value *table = weights_of(embedding);
    dnk_value *head = weights_of(last);
    if (!(graph->never_runs ? samples_equal : dnk_matrix_equal)(table->matrix, head->matrix)) return;
    /* Weights that arrive quantized are the ones to keep. */
    const bool keep_head = head->matrix->format && !table->matrix->format;
    dnk_graph_replace(graph, keep_head ? table : head, keep_head ? head : table);
}

void dnk_share_matrices(dnk_graph *graph) {
    share_views(graph);
    tie_head(graph);
    dnk_graph_tidy(graph);
}
