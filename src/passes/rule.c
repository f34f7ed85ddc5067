#include "passes/rule.h"

dnk_status dnk_rules_apply(dnk_graph *graph, const dnk_rule *const *rules, size_t count, dnk_error *err) {
    for (size_t i = 0; i < count; i++) {
        for (dnk_node *node = graph->first; node && graph->status == DNK_OK; node = node->next) {
            if (node->removed || (rules[i]->root && node->op != rules[i]->root)) continue;
            graph->cursor = node;
            rules[i]->apply(graph, node);
        }
        dnk_graph_tidy(graph);
    }
    return dnk_graph_status(graph, err);
}

void dnk_replace_node(dnk_graph *graph, const dnk_node *old, const dnk_node *fresh) {
    for (size_t i = 0; fresh && i < old->output_count; i++) {
        dnk_graph_replace(graph, old->outputs[i], fresh->outputs[i]);
    }
}
