/* Gate(Activation(Linear(x)), Linear(x))  ->  GatedLinear(x) */
#include "passes/fuse/rules.h"

static void apply(dnk_graph *graph, dnk_node *root) {
    for (size_t side = 0; side < 2; side++) {
        const dnk_node *activation = dnk_match(dnk_input(root, side), &dnk_op_activation);
        const dnk_node *gate = dnk_match(dnk_input(activation, 0), &dnk_op_linear);
        const dnk_node *up = dnk_match(dnk_input(root, 1 - side), &dnk_op_linear);
        if (!activation || !dnk_is_plain_linear(gate) || !dnk_is_plain_linear(up)) continue;
        if (dnk_input(gate, DNK_LINEAR_X) != dnk_input(up, DNK_LINEAR_X)) continue;

        const dnk_linear_attrs attrs = {.activation = ((const dnk_activation_attrs *)activation->attrs)->kind};
        dnk_graph_replace(graph, root->outputs[0],
                          DNK_APPLY(graph, &dnk_op_gated_linear, gate->name, &attrs, dnk_input(gate, DNK_LINEAR_X),
                                    dnk_input(gate, DNK_LINEAR_WEIGHTS), dnk_input(gate, DNK_LINEAR_BIAS), NULL,
                                    dnk_input(up, DNK_LINEAR_WEIGHTS), dnk_input(up, DNK_LINEAR_BIAS)));
        return;
    }
}

const dnk_rule dnk_fuse_gate = {&dnk_op_gate, apply};
