/* RMSNorm(x - mean(x), gain)  ->  LayerNorm(x, gain) */
#include "passes/raise/rows/algebra.h"
#include "passes/raise/rows/rules.h"

static void apply(dnk_graph *graph, dnk_node *root) {
    const dnk_node *centred = dnk_match_reshaped(dnk_input(root, 0), &dnk_op_sub);
    dnk_value *x = dnk_input(centred, 0);
    if (!x || dnk_row_mean_operand(graph, dnk_input(centred, 1)) != x) return;
    dnk_value *gain = dnk_input(root, 1);
    const size_t width = dnk_row_width(gain);
    if (dnk_row_width(x) != width) return;
    dnk_replace_with_rows(
        graph, root->outputs[0],
        DNK_APPLY(graph, &dnk_op_layer_norm, root->name, root->attrs, dnk_row_view(graph, x, width), gain));
}

const dnk_rule dnk_raise_layer_norm = {&dnk_op_rms_norm, apply};
