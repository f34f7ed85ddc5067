/* Two or three Linear nodes that read one x, as Q, K and V do  ->  SplitLinear(x) */
#include "passes/fuse/rules.h"

enum { MAX_PARTS = 3, REACH = 64 }; /* Siblings are near each other, and the bound keeps the pass linear. */

/* The node moves up to its first sibling, so it may depend on nothing computed but x. */
static bool can_move(const dnk_node *node) {
    const dnk_value *bias = dnk_input(node, DNK_LINEAR_BIAS);
    return dnk_is_plain_linear(node) && (!bias || bias->data);
}

static void apply(dnk_graph *graph, dnk_node *root) {
    if (!can_move(root)) return;
    dnk_value *inputs[DNK_LINEAR_MAX_INPUTS] = {dnk_input(root, DNK_LINEAR_X)};
    const dnk_node *parts[MAX_PARTS];
    size_t count = 0;
    const dnk_node *node = root;
    for (size_t seen = 0; node && seen < REACH && count < MAX_PARTS; seen++, node = node->next) {
        if (!can_move(node) || dnk_input(node, DNK_LINEAR_X) != inputs[DNK_LINEAR_X]) continue;
        inputs[dnk_split_weights(count)] = dnk_input(node, DNK_LINEAR_WEIGHTS);
        inputs[dnk_split_weights(count) + 1] = dnk_input(node, DNK_LINEAR_BIAS);
        parts[count++] = node;
    }
    if (count < 2) return;
    const dnk_node *split =
        dnk_graph_node(graph, &dnk_op_split_linear, root->name, inputs, DNK_LINEAR_MAX_INPUTS, NULL, count);
    for (size_t i = 0; split && i < count; i++) dnk_graph_replace(graph, parts[i]->outputs[0], split->outputs[i]);
}

const dnk_rule dnk_fuse_siblings = {&dnk_op_linear, apply};
