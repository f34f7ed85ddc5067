/* Mul and Add of two computed tensors of one type  ->  Gate and Residual */
#include "passes/raise/rows/rules.h"

static void apply(dnk_graph *graph, dnk_node *root) {
    dnk_value *a = dnk_input(root, 0);
    dnk_value *b = dnk_input(root, 1);
    const size_t width = dnk_row_width(a);
    if (!width || a->data || b->data || !dnk_type_equal(&a->type, &b->type)) return;
    const dnk_op *op = root->op == &dnk_op_mul ? &dnk_op_gate : &dnk_op_residual;
    a = dnk_row_view(graph, a, width);
    b = dnk_row_view(graph, b, width);
    dnk_replace_with_rows(graph, root->outputs[0], DNK_APPLY(graph, op, root->name, NULL, a, b));
}

const dnk_rule dnk_raise_gate = {&dnk_op_mul, apply};
const dnk_rule dnk_raise_residual = {&dnk_op_add, apply};
