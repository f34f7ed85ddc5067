/* Frequencies that changed in mid-text would not fit the keys that are already in the cache. So the context, which is
 * known before the first token, stands in for the length of every text. */
#include "base/size.h"
#include "ops/model.h"
#include "passes/passes.h"
#include "passes/rule.h"

/* The length past which the node gives other results, or SIZE_MAX. */
static size_t original_of(const dnk_node *node) {
    if (node->op == &dnk_op_rope_by_length) return (size_t)((const dnk_rope_by_length_attrs *)node->attrs)->original;
    if (node->op == &dnk_op_pick_by_length) return (size_t)((const dnk_pick_by_length_attrs *)node->attrs)->original;
    return SIZE_MAX;
}

size_t dnk_original_context(const dnk_graph *graph) {
    size_t context = graph->context_limit;
    for (const dnk_node *node = graph->first; node; node = node->next) context = dnk_min(context, original_of(node));
    return context;
}

static void fix(dnk_graph *graph, dnk_node *node, size_t length) {
    const dnk_rope_by_length_attrs *attrs = node->attrs;
    const dnk_value *far = dnk_input(node, 2);
    dnk_tensor chosen;
    if (!dnk_value_tensor(dnk_input(node, 1), &chosen)) return;
    float *values = dnk_graph_alloc(graph, chosen.dims[0], sizeof *values);
    if (!values) return;
    for (size_t pair = 0; pair < chosen.dims[0]; pair++) {
        values[pair] = dnk_rope_frequency_at(attrs, chosen.data, far ? far->data : NULL, pair, chosen.dims[0], length);
    }
    chosen.data = values;
    dnk_value *inputs[] = {dnk_input(node, 0), dnk_graph_constant(graph, dnk_input(node, 1)->name, &chosen)};
    const dnk_rope_angles_attrs fixed = {length > (size_t)attrs->original ? attrs->long_scale : attrs->scale};
    graph->cursor = node;
    dnk_replace_node(graph, node, dnk_graph_node(graph, &dnk_op_rope_angles, node->name, inputs, 2, &fixed, 2));
}

static void explain(const dnk_graph *graph, size_t context, size_t original, dnk_buffer *notes) {
    if (context > original) {
        dnk_buffer_printf(
            notes,
            "a context over %zu tokens gives this model its RoPE for long texts, at every position; short "
            "texts are better served by a context of %zu\n",
            original, original);
    } else if (context == 0 && original < graph->context_limit) {
        dnk_buffer_printf(notes,
                          "this model's RoPE changes past %zu tokens, so the default context is no longer; ask for a "
                          "context of up to %zu to get its RoPE for long texts\n",
                          original, graph->context_limit);
    }
}

dnk_status dnk_pass_fix_rope(dnk_graph *graph, size_t context, dnk_buffer *notes, dnk_error *err) {
    const size_t original = dnk_original_context(graph);
    explain(graph, context, original, notes);
    bool changed = false;
    for (dnk_node *node = graph->first; node; node = node->next) {
        if (node->removed || original_of(node) == SIZE_MAX) continue;
        if (node->op == &dnk_op_pick_by_length) {
            const bool is_long = context > original_of(node);
            graph->long_tables += is_long;
            dnk_graph_replace(graph, node->outputs[0], dnk_input(node, is_long));
        } else {
            fix(graph, node, context);
        }
        changed = true;
    }
    if (!changed) return DNK_OK;
    graph->context_limit = dnk_max(context, original);
    dnk_graph_tidy(graph);
    return notes->failed ? dnk_fail_memory(err) : dnk_graph_status(graph, err);
}
