/* Add(Linear(x) or LayerNorm(x), constant vector)  ->  that op, with the bias */
#include "passes/raise/rows/rules.h"

enum { BIAS = DNK_LINEAR_BIAS }; /* LayerNorm has its own in the same place. */

static void apply(dnk_graph *graph, dnk_node *root) {
    for (size_t side = 0; side < 2; side++) {
        const dnk_value *rows = dnk_input(root, side);
        const dnk_value *bias = dnk_input(root, 1 - side);
        const size_t width = dnk_row_width(rows);
        const dnk_node *node = dnk_match_reshaped(rows, &dnk_op_linear);
        if (!node) node = dnk_match_reshaped(rows, &dnk_op_layer_norm);
        if (!node || node->input_count != BIAS) continue;
        if (dnk_row_width(node->outputs[0]) != width || !dnk_is_row_constant(bias, width)) continue;
        dnk_replace_with_rows(graph, root->outputs[0],
                              DNK_APPLY(graph, node->op, node->name, node->attrs, dnk_input(node, 0),
                                        dnk_input(node, 1), dnk_vector_view(graph, bias, 0, width)));
        return;
    }
}

const dnk_rule dnk_raise_bias = {&dnk_op_add, apply};
