/* Residual(Linear(x), r)  ->  Linear(x, residual r) */
#include "passes/fuse/rules.h"

static void apply(dnk_graph *graph, dnk_node *root) {
    for (size_t side = 0; side < 2; side++) {
        const dnk_node *linear = dnk_match(dnk_input(root, side), &dnk_op_linear);
        if (!dnk_is_plain_linear(linear)) continue;
        dnk_graph_replace(graph, root->outputs[0],
                          DNK_APPLY(graph, &dnk_op_linear, linear->name, NULL, dnk_input(linear, DNK_LINEAR_X),
                                    dnk_input(linear, DNK_LINEAR_WEIGHTS), dnk_input(linear, DNK_LINEAR_BIAS), NULL,
                                    dnk_input(root, 1 - side)));
        return;
    }
}

const dnk_rule dnk_fuse_residual = {&dnk_op_residual, apply};
