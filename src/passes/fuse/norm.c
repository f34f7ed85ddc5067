/* Any of the linear ops of RMSNorm(x, gain)  ->  that op of x, with the gain */
#include "passes/fuse/rules.h"

static void apply(dnk_graph *graph, dnk_node *root) {
    if (root->op != &dnk_op_linear && root->op != &dnk_op_gated_linear && root->op != &dnk_op_split_linear) return;
    const dnk_node *norm = dnk_match(dnk_input(root, DNK_LINEAR_X), &dnk_op_rms_norm);
    if (!norm || dnk_input(root, DNK_LINEAR_GAIN)) return;
    dnk_value *gain = dnk_input(norm, 1);
    if (gain->type.dims[0] != dnk_input(root, DNK_LINEAR_WEIGHTS)->type.dims[1]) return; /* It normalises each head. */

    dnk_value *inputs[DNK_LINEAR_MAX_INPUTS];
    for (size_t i = 0; i < DNK_LINEAR_MAX_INPUTS; i++) inputs[i] = dnk_input(root, i);
    inputs[DNK_LINEAR_X] = dnk_input(norm, 0);
    inputs[DNK_LINEAR_GAIN] = gain;
    dnk_linear_attrs attrs = *(const dnk_linear_attrs *)root->attrs;
    attrs.epsilon = ((const dnk_norm_attrs *)norm->attrs)->epsilon;
    dnk_replace_node(
        graph, root,
        dnk_graph_node(graph, root->op, root->name, inputs, DNK_LINEAR_MAX_INPUTS, &attrs, root->output_count));
}

const dnk_rule dnk_fuse_norm = {NULL, apply};
